from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "x.flip(0)"
values = Values()


def reference(x: Array) -> Array:
    return x[::-1]


EXERCISE = Exercise(
    reference,
    [
        Case("one whole block", x=values.counting(8), block=8),
        Case("three whole blocks", x=values.counting(12), block=4),
        Case("a ragged last block", x=values.counting(10), block=4),
        Case("a single element", x=values.normal(1), block=4),
        Case("one element short of a block", x=values.normal(127), block=32),
    ],
    tolerance=0,
    timed=lambda: Case("2²⁴ elements", x=values.large(2**24), block=1024),
)
