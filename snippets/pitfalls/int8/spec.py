"""A fault in quantizing activations: the input that hides it, and the one that shows it."""

import torch

from triton_measured.spec import Case, Level, Operation, Snippet

DIFFERS: dict[Level, str] = {"interpreted": "differs from", "gpu": "differs from"}


def reference(x: torch.Tensor, scale: float) -> torch.Tensor:
    return (x / scale).round().clamp(-127, 127).to(torch.int8)


wrapped_code = Snippet(
    "wrapped_code.py",
    role="wrong",
    launcher="quantize",
    operation=Operation(reference),
    dtypes=[torch.float32],
    cases=[
        Case("values like the calibration data", lambda new: (new(200), 1 / 16)),
        Case("larger values", lambda new: (new(200) * 8, 1 / 16), caught=DIFFERS),
    ],
)
