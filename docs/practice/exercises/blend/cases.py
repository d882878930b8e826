from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "torch.lerp(a, b, weight)"
values = Values()


def reference(a: Array, b: Array, weight: float) -> Array:
    return a + weight * (b - a)


def pair(name: str, n: int, block: int) -> Case:
    return Case(name, a=values.whole(n), b=values.whole(n), weight=0.25, block=block)


EXERCISE = Exercise(
    reference,
    [
        pair("less than a block", 5, block=8),
        pair("three whole blocks", 12, block=4),
        pair("a block and a bit", 11, block=8),
        pair("one element past a block", 129, block=32),
    ],
    timed=lambda: Case(
        "2²⁴ elements", a=values.large(2**24), b=values.large(2**24), weight=0.25, block=1024
    ),
)
