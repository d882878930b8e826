"""A mixture-of-experts layer in two kernels: one gathers the tokens, one adds to them atomically.

x: [T, H]. gate_up: [E, 2I, H], with the gate's rows first. down: [E, H, I]. expert_weights: [T, K].
All contiguous and of one dtype (fp16 or bf16). expert_ids: [T, K], int64, from 0 to E - 1, or an
assertion fails on the device. The last bits vary from run to run, and there is no gradient. moe.py
mends both, and takes any layout.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

INTERPRETED = triton.knobs.runtime.interpret
BLOCK_M, BLOCK_N, BLOCK_K = 128, 128, 64


@triton.jit
def expand_kernel(
    x_ptr, gate_up_ptr, scales_ptr, hidden_ptr, picks_ptr, experts_ptr, N, K, TOP_K: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    strip, tile_n = tl.program_id(0) // tl.cdiv(N, BLOCK_N), tl.program_id(0) % tl.cdiv(N, BLOCK_N)
    if tl.load(picks_ptr + strip * BLOCK_M) < 0:  # a spare strip
        return
    # region: gather
    rows = strip * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    picks, expert = tl.load(picks_ptr + rows), tl.load(experts_ptr + strip)
    tokens, is_real = picks // TOP_K, picks >= 0
    # endregion
    cols = tile_n * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    gate_ptrs = gate_up_ptr + (expert * 2 * N + cols) * K

    # region: products
    gate, up = tl.zeros((BLOCK_M, BLOCK_N), tl.float32), tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, K, BLOCK_K):
        ks = k + tl.arange(0, BLOCK_K)
        k_cols, k_rows = ks[None, :], ks[:, None]
        # region: gathered
        a = tl.load(x_ptr + tokens * K + k_cols, mask=is_real & (k_cols < K), other=0.0)
        # endregion
        inside = (k_rows < K) & (cols < N)
        gate = tl.dot(a, tl.load(gate_ptrs + k_rows, mask=inside, other=0.0), gate)
        up = tl.dot(a, tl.load(gate_ptrs + N * K + k_rows, mask=inside, other=0.0), up)
    # endregion

    # region: activate
    scales = tl.load(scales_ptr + picks, mask=is_real, other=0.0)
    hidden = scales * (gate * tl.sigmoid(gate) * up)
    tl.store(hidden_ptr + rows * N + cols, hidden, mask=cols < N)
    # endregion


@triton.jit
def contract_kernel(
    hidden_ptr, down_ptr, y_ptr, picks_ptr, experts_ptr, N, K, TOP_K: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    strip, tile_n = tl.program_id(0) // tl.cdiv(N, BLOCK_N), tl.program_id(0) % tl.cdiv(N, BLOCK_N)
    if tl.load(picks_ptr + strip * BLOCK_M) < 0:
        return
    rows = strip * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    cols = tile_n * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    weight_ptrs = down_ptr + (tl.load(experts_ptr + strip) * N + cols) * K

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in range(0, K, BLOCK_K):
        ks = k + tl.arange(0, BLOCK_K)
        k_cols, k_rows = ks[None, :], ks[:, None]
        a = tl.load(hidden_ptr + rows * K + k_cols, mask=k_cols < K, other=0.0)
        b = tl.load(weight_ptrs + k_rows, mask=(k_rows < K) & (cols < N), other=0.0)
        total = tl.dot(a, b, total)

    # region: scatter
    picks = tl.load(picks_ptr + rows)
    y_ptrs = y_ptr + picks // TOP_K * N + cols
    tl.atomic_add(y_ptrs, total, mask=(picks >= 0) & (cols < N), sem="relaxed")
    # endregion


def sort_picks(ids: Tensor, n_experts: int, height: int) -> tuple[Tensor, Tensor]:
    """The pick in each row, or -1 for padding, and the expert of each strip of `height` rows."""
    # region: sort
    sorted_ids, order = ids.flatten().sort(stable=True)
    bounds = torch.searchsorted(sorted_ids, torch.arange(n_experts + 1, device=ids.device))
    strips = (bounds.diff() + height - 1) // height
    shifts = (strips.cumsum(0) - strips) * height - bounds[:-1]  # the padding before each group

    most_strips = ids.numel() // height + min(n_experts, ids.numel())
    picks = torch.full((most_strips * height,), -1, dtype=torch.int32, device=ids.device)
    picks[torch.arange(ids.numel(), device=ids.device) + shifts[sorted_ids]] = order.int()
    experts = ids.flatten()[picks[::height]]  # that of each strip's first pick
    # endregion
    return picks, experts.int()


def expand(
    x: Tensor, gate_up: Tensor, scales: Tensor, picks: Tensor, experts: Tensor
) -> torch.Tensor:
    N, K = gate_up.shape[1] // 2, x.shape[1]
    hidden = x.new_empty(len(picks), N)
    expand_kernel[(len(experts) * triton.cdiv(N, BLOCK_N),)](
        x, gate_up, scales, hidden, picks, experts, N, K, TOP_K=scales.shape[1],
        BLOCK_M=BLOCK_M, BLOCK_N=BLOCK_N, BLOCK_K=BLOCK_K, num_warps=8,
        num_stages=2 if torch.version.hip else 3,
    )  # fmt: skip
    return hidden


def contract(hidden: Tensor, down: Tensor, ids: Tensor, picks: Tensor, experts: Tensor) -> Tensor:
    _, N, K = down.shape
    y = hidden.new_empty(len(ids), N, dtype=torch.float32).zero_()
    contract_kernel[(len(experts) * triton.cdiv(N, BLOCK_N),)](
        hidden, down, y, picks, experts, N, K, TOP_K=ids.shape[1],
        BLOCK_M=BLOCK_M, BLOCK_N=BLOCK_N, BLOCK_K=BLOCK_K, num_warps=8,
    )  # fmt: skip
    return y.to(hidden.dtype)


def check_tensor(name: str, tensor: Tensor, x: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")
    if (tensor.dtype, tensor.device) != (x.dtype, x.device):
        raise ValueError(f"x and {name} must have one dtype and one device")
    if not (tensor.is_contiguous() and 0 < tensor.numel() < 2**30):
        raise ValueError(f"{name} must be contiguous, with 1 to 2**30 - 1 elements")


def check_arguments(x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, scales: Tensor) -> None:
    for name, tensor in {
        "x": x,
        "gate_up": gate_up,
        "down": down,
        "expert_weights": scales,
    }.items():
        check_tensor(name, tensor, x)
    if getattr(ids, "dtype", None) != torch.int64 or ids.device != x.device:
        raise ValueError("expert_ids must be a tensor of int64, on the device of x")
    if x.ndim != 2 or down.ndim != 3 or down.shape[1] != x.shape[1]:
        raise ValueError("x and down must be [T, H] and [E, H, I]")
    if gate_up.shape != (len(down), 2 * down.shape[2], x.shape[1]):
        raise ValueError("gate_up must be [E, 2I, H], where down is [E, H, I]")
    if ids.ndim != 2 or len(ids) != len(x) or scales.shape != ids.shape:
        raise ValueError("expert_ids and expert_weights must both be [T, K]")
    if (ids.numel() + len(down) * BLOCK_M) * down.shape[2] >= 2**31:
        raise ValueError("expert_ids has too many picks for offsets of 32 bits")


def moe(
    x: Tensor, gate_up: Tensor, down: Tensor, expert_ids: Tensor, expert_weights: Tensor
) -> Tensor:
    check_arguments(x, gate_up, down, expert_ids, expert_weights)
    is_sound = ((expert_ids >= 0) & (expert_ids < len(down))).all()
    torch._assert_async(is_sound, "expert_ids must be from 0 to E - 1")
    picks, experts = sort_picks(expert_ids, len(down), BLOCK_M)
    with torch.cuda.device_of(x):
        hidden = expand(x, gate_up, expert_weights, picks, experts)
        return contract(hidden, down, expert_ids, picks, experts)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    shapes = (9, 48), (4, 32, 48), (4, 48, 16)
    x, gate_up, down = (torch.randn(shape, device=device).half() / 3 for shape in shapes)
    weights, ids = torch.randn(9, 4, device=device).softmax(-1).half().topk(2)
    gate, up = torch.einsum("tknh,th->tkn", gate_up[ids].double(), x.double()).chunk(2, -1)
    hidden = weights[..., None] * torch.nn.functional.silu(gate) * up
    expected = torch.einsum("tkhi,tki->th", down[ids].double(), hidden).half()
    torch.testing.assert_close(moe(x, gate_up, down, ids, weights), expected, rtol=2e-3, atol=2e-3)
    print("moe matches PyTorch on 9 tokens, each sent to 2 of 4 experts")
