from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "x / x.sum()"
values = Values()


def reference(x: Array) -> Array:
    return x / x.sum()


EXERCISE = Exercise(
    reference,
    [
        Case("less than a block", x=values.counting(4), total=values.zeros(1), block=8),
        Case("two whole blocks", x=values.counting(8), total=values.zeros(1), block=4),
        Case("a ragged last block", x=values.counting(10), total=values.zeros(1), block=4),
        Case("five blocks", x=values.normal(133, mean=5), total=values.zeros(1), block=32),
    ],
    scratch=("total",),
    reads={"x": 2},
    timed=lambda: Case(
        "2²⁴ elements", x=values.large(2**24) + 5, total=values.zeros(1), block=1024
    ),
)
