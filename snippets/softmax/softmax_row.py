"""Fused softmax: one program holds one whole row, so each element is read once and written once.

x: a contiguous tensor (fp32, fp16 or bf16) whose last dimension is at most 32,768.
Returns x.softmax(-1). No gradient. softmax.py takes any width and layout.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret
MAX_COLS = 32768  # as fp32, half of one SM's registers


@triton.jit
def softmax_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row_start = tl.program_id(0).to(tl.int64) * n_cols
    cols = tl.arange(0, BLOCK)
    in_row = cols < n_cols
    # region: load
    # Elements past the end hold -inf: it never wins the maximum, and its exponential adds 0.
    x = tl.load(x_ptr + row_start + cols, mask=in_row, other=float("-inf")).to(tl.float32)
    # endregion
    # region: compute
    numerator = tl.exp(x - tl.max(x))
    result = numerator / tl.sum(numerator)
    # endregion
    tl.store(out_ptr + row_start + cols, result, mask=in_row)


def check_tensor(name: str, tensor: torch.Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")
    if not tensor.is_contiguous():
        raise ValueError(f"{name} must be contiguous")


def softmax(x: torch.Tensor) -> torch.Tensor:
    check_tensor("x", x)
    if x.ndim == 0 or not 0 < x.shape[-1] <= MAX_COLS:
        raise ValueError(f"x must have rows of 1 to {MAX_COLS} elements")

    # region: launch
    out = torch.empty_like(x)
    n_cols = x.shape[-1]
    block = triton.next_power_of_2(n_cols)
    warps = min(max(block // 512, 1), 16)  # about 16 elements for each thread
    with torch.cuda.device_of(x):
        softmax_kernel[(x.numel() // n_cols,)](x, out, n_cols, BLOCK=block, num_warps=warps)
    # endregion
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x = torch.randn(4, 1000, device=device)
    torch.testing.assert_close(softmax(x), x.softmax(-1))
    print("softmax matches PyTorch on 4 rows of 1,000")
