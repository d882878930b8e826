"""The end of a gated MLP, F.linear(swiglu(gate, up, activation), weight), with gradients.

gate, up: [..., N]. weight: [H, N]. All of one dtype (fp32, fp16 or bf16), in any layout; under
autocast they are cast to its dtype. activation: "silu" or "gelu_tanh". Needs swiglu.py in the same
folder. It does not keep the gated product for the backward pass, but computes it again. That is for
the weight's gradient, so a frozen layer is better off with plain `swiglu`.

The kernel here is for "silu" in bf16 on Hopper, with H and N multiples of 16 and a tile for every
SM. Anything else gets PyTorch's product and the kernels of swiglu.py. It uses the card's
approximate tanh, so the tiny gradients of a very negative gate keep few correct digits.
"""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from swiglu import check_tensor, forward_op, operator, swiglu_backward, swiglu_forward
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

INTERPRETED = triton.knobs.runtime.interpret
DEVICE = "cpu" if INTERPRETED else "cuda"
FUSED_DTYPE = torch.float16 if INTERPRETED else torch.bfloat16  # the interpreter has no bf16
BLOCK_M, BLOCK_N, BLOCK_K = 128, 256, 64
GROUP = tl.constexpr(8)


@triton.jit
def grouped_order(tile, tiles_m, tiles_n):
    """Number the tiles down the columns of a band of GROUP tile rows, then the next band."""
    band_top = tile // (GROUP * tiles_n) * GROUP
    band_height = tl.minimum(tiles_m - band_top, GROUP)  # the last band may be shorter
    place = tile - band_top * tiles_n
    return band_top + place % band_height, place // band_height


@triton.jit
def sigmoid_of(x, dtype: tl.constexpr):
    if dtype == tl.bfloat16:  # one instruction, and close enough for so few digits
        return 0.5 + 0.5 * tl.inline_asm_elementwise(
            "tanh.approx.f32 $0, $1;", "=f,f", [0.5 * x], tl.float32, is_pure=True, pack=1
        )
    else:
        return tl.sigmoid(x)


@triton.jit
def through_the_gate(d_product, ptrs, row, col, M, N):
    """From a tile of the product's gradient, to the gradients of gate and up, and the product."""
    gate_ptr, up_ptr, d_gate_ptr, d_up_ptr, product_ptr = ptrs
    rows = tl.arange(0, d_product.shape[0])[:, None]
    cols = tl.arange(0, d_product.shape[1])[None, :]
    corner, offsets = row.to(tl.int64) * N + col, rows * N + cols
    inside = (rows < M - row) & (cols < N - col)
    # region: gate
    gate = tl.load(gate_ptr + corner + offsets, mask=inside).to(tl.float32)
    up = tl.load(up_ptr + corner + offsets, mask=inside).to(tl.float32)
    sigmoid = sigmoid_of(gate, gate_ptr.dtype.element_ty)
    silu = gate * sigmoid
    d_gate = d_product * up * (sigmoid + silu * (1 - sigmoid))
    tl.store(d_gate_ptr + corner + offsets, d_gate, mask=inside)
    tl.store(d_up_ptr + corner + offsets, d_product * silu, mask=inside)
    tl.store(product_ptr + corner + offsets, silu * up, mask=inside)
    # endregion


@triton.jit(do_not_specialize=["M"])
def gated_linear_backward_kernel(
    dy_desc, weight_desc, gate_ptr, up_ptr, d_gate_ptr, d_up_ptr, product_ptr, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """dy @ weight is the gated product's gradient. Each tile of it is used, and never stored."""
    ptrs = gate_ptr, up_ptr, d_gate_ptr, d_up_ptr, product_ptr
    tiles_m, tiles_n, n_steps = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N), tl.cdiv(K, BLOCK_K)
    for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True):
        tile_m, tile_n = grouped_order(tile, tiles_m, tiles_n)
        row, col = tile_m * BLOCK_M, tile_n * BLOCK_N
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        tl.assume(n_steps > 0)
        for step in range(n_steps):
            k = step * BLOCK_K
            total = tl.dot(dy_desc.load([row, k]), weight_desc.load([k, col]), total)
        # Half of the columns at a time, to leave registers for their gate and up.
        halves = total.to(dy_desc.dtype).reshape(BLOCK_M, 2, BLOCK_N // 2).permute(0, 2, 1)
        left, right = tl.split(halves)
        through_the_gate(left.to(tl.float32), ptrs, row, col, M, N)
        through_the_gate(right.to(tl.float32), ptrs, row, col + BLOCK_N // 2, M, N)


def hopper_sms(device: torch.device) -> int:
    """0 for any other card."""
    if INTERPRETED:
        return 1
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count if card.major == 9 and not torch.version.hip else 0


def dense(x: Tensor) -> Tensor:
    is_dense = x.stride() == (x.shape[1], 1) and x.data_ptr() % 16 == 0
    return x if is_dense else x.new_empty(x.shape).copy_(x)


def three_like(gate: Tensor, *_: Any) -> tuple[Tensor, ...]:
    return tuple(gate.new_empty(gate.shape) for _ in range(3))


def gate_gradients(
    gate: Tensor, up: Tensor, weight: Tensor, dy: Tensor, activation: str
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of gate and up, and their gated product again. All are matrices."""
    (M, N), K = gate.shape, dy.shape[1]
    tiles, sms = triton.cdiv(M, BLOCK_M) * triton.cdiv(N, BLOCK_N), hopper_sms(dy.device)
    fits = 0 < sms <= tiles and N % 16 == K % 16 == 0 and K > 0 and BLOCK_M * N < 2**31
    if not (fits and dy.dtype == FUSED_DTYPE and activation == "silu"):
        d_gate, d_up = swiglu_backward(gate, up, dy @ weight, activation)
        return d_gate, d_up, swiglu_forward(gate, up, activation)
    d_gate, d_up, product = three_like(gate)
    with torch.cuda.device_of(dy):
        torch.cuda.set_device(dy.get_device())  # autograd's thread may have no CUDA context yet
        gated_linear_backward_kernel[(sms,)](
            TensorDescriptor.from_tensor(dense(dy), [BLOCK_M, BLOCK_K]),
            TensorDescriptor.from_tensor(dense(weight), [BLOCK_K, BLOCK_N]),
            dense(gate), dense(up), d_gate, d_up, product, M, N, K,
            BLOCK_M, BLOCK_N, BLOCK_K, num_warps=8, num_stages=4,
        )  # fmt: skip
    return d_gate, d_up, product


backward_op = operator(gate_gradients, fake=three_like)


class GatedLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor, weight: Tensor, activation: str) -> Tensor:
        ctx.save_for_backward(gate, up, weight)
        ctx.activation = activation
        return F.linear(forward_op(gate, up, activation), weight)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        d_gate, d_up, product = backward_op(*ctx.saved_tensors, dy, ctx.activation)
        return d_gate, d_up, dy.T @ product, None


def gated_linear(gate: Tensor, up: Tensor, weight: Tensor, activation: str = "silu") -> Tensor:
    for name, tensor in (("gate", gate), ("up", up), ("weight", weight)):
        check_tensor(name, tensor)
    if torch.is_autocast_enabled(DEVICE):
        gate, up, weight = (t.to(torch.get_autocast_dtype(DEVICE)) for t in (gate, up, weight))
        check_tensor("gate", gate)
    for name, t in (("up", up), ("weight", weight)):
        if (t.dtype, t.device) != (gate.dtype, gate.device):
            found = f"{t.dtype} on {t.device}"
            raise ValueError(f"gate is {gate.dtype} on {gate.device}, but {name} is {found}")
    if gate.shape != up.shape or weight.ndim != 2 or gate.shape[-1:] != weight.shape[1:]:
        found = ", ".join(str(tuple(t.shape)) for t in (gate, up, weight))
        raise ValueError(f"gate and up must be [..., N], and weight [H, N], but they are {found}")
    if activation not in ("silu", "gelu_tanh"):
        raise ValueError(f"activation must be 'silu' or 'gelu_tanh', but is {activation!r}")
    rows = [t[None].flatten(0, -2) for t in (gate, up)]
    y: Tensor = GatedLinear.apply(*rows, weight, activation)
    return y.view(*gate.shape[:-1], weight.shape[0])


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    torch.manual_seed(0)
    n_tokens, width = (20, 144) if INTERPRETED else (2000, 4096)
    gate, up = torch.randn(2, n_tokens, width, device=DEVICE, dtype=FUSED_DTYPE)
    weight = torch.randn(80, width, device=DEVICE, dtype=FUSED_DTYPE) * width**-0.5
    inputs = [t.requires_grad_() for t in (gate, up, weight)]
    ours, pytorch = gated_linear(gate, up, weight), F.linear(F.silu(gate) * up, weight)
    upstream = torch.randn_like(ours)
    results = [[y, *torch.autograd.grad(y, inputs, upstream)] for y in (ours, pytorch)]
    for found, expected in zip(*results, strict=True):
        assert (found - expected).norm() < 0.02 * expected.norm()
    print("gated_linear and its gradients match PyTorch")
