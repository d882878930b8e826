import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "((x.double() - zeros[:, None]) @ w.double().T).int()"
values = Values()


def reference(x: Array, zeros: Array, w: Array) -> Array:
    return (x.astype(np.float64) - zeros[:, None]) @ w.T


def case(name: str, x: Array, zeros: Array, w: Array, block: int = 32) -> Case:
    x, zeros, w = (array.clip(-128, 127).astype(np.int8) for array in (x, zeros, w))
    return Case(name, x=x, zeros=zeros, w=w, block=block)


def spread(name: str, m: int, n: int, k: int) -> Case:
    zeros = values.normal(m, mean=-100, spread=20)
    return case(name, values.normal(m, k, spread=70), zeros, values.normal(n, k, spread=50))


def large() -> Case:
    x, zeros, w = values.large(2048, 2048), values.large(2048), values.large(2048, 2048)
    return case("2,048³", x * 40, zeros * 40, w * 40, block=64)


EXERCISE = Exercise(
    reference,
    [
        case("small codes", values.whole(2, 4), values.whole(2), values.whole(3, 4)),
        case("127 less -128", np.array([[-128, 0, 127]]), np.array([-128]), np.eye(3)),
        spread("two steps along K", 2, 3, 64),
        spread("ragged tiles", 34, 35, 40),
    ],
    dtype=np.int32,
    tolerance=0,
    tiled=True,
    timed=large,
)
