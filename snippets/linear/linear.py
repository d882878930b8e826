"""A linear layer with its bias and activation in the same kernel, quick from one row upward.

x: [..., K]. weight: [N, K], as nn.Linear keeps it. bias: [N] or None. All of one dtype (fp32, fp16
or bf16) on one device, in any layout. activation: None, "relu", "silu", "gelu" (the exact form) or
"gelu_tanh". Returns activation(F.linear(x, weight, bias)) as a new contiguous tensor, computed in
fp32 and rounded once. Each size must be under 2**30. No gradient.

Nothing is autotuned and nothing waits for the GPU, so a CUDA graph can hold the call. Full speed
needs 16-bit elements, contiguous rows of weight, and K a multiple of 16. x is copied first if its
leading dimensions cannot be viewed as one, or if only its layout rules out tensor descriptors.
With descriptors, "silu" and "gelu_tanh" use the card's approximate tanh. Its error is small beside
the activation's input, but the tiny results of large negative inputs keep few correct digits.
"""

import math
import zlib
from functools import lru_cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from triton.tools.tensor_descriptor import TensorDescriptor

INTERPRETED = triton.knobs.runtime.interpret
ACTIVATIONS = (None, "relu", "silu", "gelu", "gelu_tanh")
GROUP = tl.constexpr(8)

Tile = tuple[int, int, int, int, int]  # BLOCK_M, BLOCK_N, BLOCK_K, warps, stages
# Each tile's estimated rate on one SM, as a share of the largest one's.
DESCRIPTOR_TILES = {
    (128, 256, 64, 8, 3): 1.0,
    (128, 128, 64, 4, 5): 0.93,
    (64, 128, 64, 4, 7): 0.7,
    (64, 64, 128, 4, 6): 0.47,
    (64, 32, 128, 4, 8): 0.31,
    (16, 64, 256, 4, 5): 0.17,
    (16, 32, 256, 4, 6): 0.1,
}
POINTER_TILES = {(128, 128, 32, 8, 3): 1.0, (64, 64, 64, 4, 3): 0.6, (16, 32, 256, 4, 3): 0.2}
FEW_ROWS_TILE = (16, 32, 256, 4, 4)  # as fast on pointers, and those are cheaper to launch
ROW_TILE = (1, 2048, 4, "evict_first")  # BLOCK_N, BLOCK_K, warps, the weights' eviction policy


@triton.jit
def times_sigmoid(z, half_u, FAST_TANH: tl.constexpr):
    """z * sigmoid(u), which equals z * (1 + tanh(u / 2)) / 2."""
    if FAST_TANH:  # one instruction, and close enough for a 16-bit result
        tanh = tl.inline_asm_elementwise(
            "tanh.approx.f32 $0, $1;", "=f,f", [half_u], tl.float32, is_pure=True, pack=1
        )
        return 0.5 * z * tanh + 0.5 * z
    else:
        return z * tl.sigmoid(2 * half_u)


@triton.jit
def activate(z, ACTIVATION: tl.constexpr, FAST_TANH: tl.constexpr):
    if ACTIVATION == "relu":
        z = tl.maximum(z, 0.0, propagate_nan=tl.PropagateNan.ALL)
    elif ACTIVATION == "silu":
        z = times_sigmoid(z, 0.5 * z, FAST_TANH)
    elif ACTIVATION == "gelu_tanh":  # sqrt(2 / pi) * (z + 0.044715 * z**3)
        z = times_sigmoid(z, z * (0.7978845608 + 0.0356774081 * z * z), FAST_TANH)
    elif ACTIVATION == "gelu":
        z = 0.5 * z * (1 + tl.erf(z * 0.7071067812))
    return z


@triton.jit
def load_bias(bias_ptr, stride, col, N, BLOCK_N: tl.constexpr):
    cols = tl.cast(col, tl.int64) + tl.arange(0, BLOCK_N)
    return tl.load(bias_ptr + cols * stride, mask=cols < N)


@triton.jit
def one_row_kernel(
    x_ptr, weight_ptr, bias_ptr, y_ptr, x_stride, weight_stride, bias_stride, N, K: tl.constexpr,
    ACTIVATION: tl.constexpr, EVICTION: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """Each program streams BLOCK_N rows of the weight, and makes that many outputs."""
    col = tl.program_id(0).to(tl.int64) * BLOCK_N
    cols = col + tl.arange(0, BLOCK_N)
    if bias_ptr is not None:  # asked for now, so that it arrives during the loop
        bias = load_bias(bias_ptr, bias_stride, col, N, BLOCK_N)
    products = tl.zeros((BLOCK_N, BLOCK_K), tl.float32)
    for k in range(0, K, BLOCK_K):
        ks = k + tl.arange(0, BLOCK_K)[None, :]
        # region: evict
        weight = tl.load(
            weight_ptr + cols[:, None] * weight_stride + ks,
            mask=(cols[:, None] < N) & (ks < K), other=0.0, eviction_policy=EVICTION,
        )  # fmt: skip
        # endregion
        x = tl.load(x_ptr + ks.to(tl.int64) * x_stride, mask=ks < K, other=0.0)
        products += weight.to(tl.float32) * x.to(tl.float32)
    total = tl.sum(products, axis=1)
    if bias_ptr is not None:
        total += bias.to(tl.float32)
    tl.store(y_ptr + cols, activate(total, ACTIVATION, False), mask=cols < N)


@triton.jit
def grouped_order(tile, tiles_m, tiles_n):
    """Number the tiles down the columns of a band of GROUP tile rows, then the next band."""
    band_top = tile // (GROUP * tiles_n) * GROUP
    band_height = tl.minimum(tiles_m - band_top, GROUP)  # the last band may be shorter
    place = tile - band_top * tiles_n
    return band_top + place % band_height, place // band_height


@triton.jit
def tile_pointers(ptr, shape, strides, row, col, ROWS: tl.constexpr, COLS: tl.constexpr):
    """A tile's pointers and their mask. Indices are widened, or offsets would wrap at 2**31."""
    rows = tl.cast(row, tl.int64) + tl.arange(0, ROWS)[:, None]
    cols = tl.cast(col, tl.int64) + tl.arange(0, COLS)[None, :]
    return ptr + rows * strides[0] + cols * strides[1], (rows < shape[0]) & (cols < shape[1])


@triton.jit
def load_tile(matrix, shape, strides, row, col, ROWS: tl.constexpr, COLS: tl.constexpr):
    if isinstance(matrix, tl.tensor_descriptor):
        return matrix.load([row, col])
    else:
        ptrs, inside = tile_pointers(matrix, shape, strides, row, col, ROWS, COLS)
        return tl.load(ptrs, mask=inside, other=0.0)


@triton.jit
def tiles_kernel(
    x, weight, bias_ptr, y, M, N, K, x_strides, weight_strides, bias_stride,
    ACTIVATION: tl.constexpr, FAST_TANH: tl.constexpr, FLATTEN: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """Each of x, weight and y is a tensor descriptor or a pointer, as the launcher found best."""
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=FLATTEN):
        tile_m, tile_n = grouped_order(tile, tiles_m, tiles_n)
        row, col = tile_m * BLOCK_M, tile_n * BLOCK_N
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            a = load_tile(x, (M, K), x_strides, row, k, BLOCK_M, BLOCK_K)
            b = load_tile(weight, (N, K), weight_strides, col, k, BLOCK_N, BLOCK_K)
            total = tl.dot(a, b.T, total, input_precision="ieee")
        if bias_ptr is not None:
            total += load_bias(bias_ptr, bias_stride, col, N, BLOCK_N).to(tl.float32)[None, :]
        total = activate(total, ACTIVATION, FAST_TANH)
        if isinstance(y, tl.tensor_descriptor):
            y.store([row, col], total.to(y.dtype))
        else:
            ptrs, inside = tile_pointers(y, (M, N), (N, 1), row, col, BLOCK_M, BLOCK_N)
            tl.store(ptrs, total, mask=inside)


def launch_one_row(
    x: Tensor, weight: Tensor, bias: Tensor | None, y: Tensor, activation: str | None,
    tile: tuple[int, int, int, str],
) -> None:  # fmt: skip
    (N, K), (block_n, block_k, warps, eviction) = weight.shape, tile
    while block_k >= max(2 * K, 256):  # take more rows where they are short
        block_n, block_k = block_n * 2, block_k // 2
    prepare(
        one_row_kernel, (math.ceil(N / block_n),),
        x.stride(1), weight.stride(0), stride_of(bias), N, K,
        ACTIVATION=activation, EVICTION=eviction, BLOCK_N=block_n, BLOCK_K=block_k, num_warps=warps,
    )(x, weight, bias, y)  # fmt: skip


def launch_with_descriptors(
    x: Tensor, weight: Tensor, bias: Tensor | None, y: Tensor, activation: str | None,
    tile: Tile, fast_tanh: bool = not INTERPRETED,
) -> None:  # fmt: skip
    (M, N), K, (block_m, block_n, block_k, warps, stages) = y.shape, x.shape[1], tile
    n_tiles, waves = tiles_and_waves(M, N, tile, card_of(x.device)[0])
    with torch.cuda.device_of(x):
        tiles_kernel[(math.ceil(n_tiles / waves),)](
            TensorDescriptor.from_tensor(x, [block_m, block_k]),
            TensorDescriptor.from_tensor(weight, [block_n, block_k]),
            bias,
            TensorDescriptor.from_tensor(y, [block_m, block_n]) if is_describable(y) else y,
            M, N, K, None, None, stride_of(bias),
            ACTIVATION=activation, FAST_TANH=fast_tanh, FLATTEN=True,
            BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=block_k, num_warps=warps, num_stages=stages,
        )  # fmt: skip


def launch_with_pointers(
    x: Tensor, weight: Tensor, bias: Tensor | None, y: Tensor, activation: str | None, tile: Tile
) -> None:
    (M, N), K, (block_m, block_n, block_k, warps, stages) = y.shape, x.shape[1], tile
    prepare(
        tiles_kernel, (math.ceil(M / block_m) * math.ceil(N / block_n),),
        M, N, K, x.stride(), weight.stride(), stride_of(bias),
        ACTIVATION=activation, FAST_TANH=False, FLATTEN=False,
        BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=block_k * 2 // x.itemsize,
        num_warps=warps, num_stages=stages,
    )(x, weight, bias, y)  # fmt: skip


def stride_of(bias: Tensor | None) -> int:
    return 0 if bias is None else bias.stride(0)


def tiles_and_waves(M: int, N: int, tile: Tile, slots: int) -> tuple[int, int]:
    n_tiles = math.ceil(M / tile[0]) * math.ceil(N / tile[1])
    return n_tiles, math.ceil(n_tiles / slots)


@lru_cache(maxsize=4096)
def best_tile(M: int, N: int, slots: int, with_descriptors: bool) -> Tile:
    """Tiles run in waves of one for each SM. Take the one whose waves end first."""
    rates = DESCRIPTOR_TILES if with_descriptors else POINTER_TILES
    return min(rates, key=lambda t: tiles_and_waves(M, N, t, slots)[1] * t[0] * t[1] / rates[t])


@lru_cache
def card_of(device: torch.device) -> tuple[int, bool]:
    """Its SMs, and whether it has TMA and the room for DESCRIPTOR_TILES."""
    if INTERPRETED:
        return 4, True
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count, card.major in (9, 10) and not torch.version.hip


def is_describable(matrix: Tensor) -> bool:
    """Whether TMA can address it: 16-bit elements in rows aligned to 16 bytes."""
    pitch, step = matrix.stride()
    aligned = pitch > 0 and pitch % 8 == 0 and matrix.data_ptr() % 16 == 0
    return matrix.itemsize == 2 and step == 1 and aligned and matrix.numel() > 0


def project(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None) -> Tensor:
    (M, K), N, (slots, has_tma) = x.shape, weight.shape[0], card_of(x.device)
    y = x.new_empty(M, N)
    if M * N == 0:
        return y
    # region: dispatch
    if M == 1 and weight.stride(1) == 1:
        launch_one_row(x, weight, bias, y, activation, ROW_TILE)
    elif not (has_tma and is_describable(weight) and K % 8 == 0):
        launch_with_pointers(x, weight, bias, y, activation, best_tile(M, N, slots, False))
    elif M <= FEW_ROWS_TILE[0] and K % 16 == 0 and x.is_contiguous():
        launch_with_pointers(x, weight, bias, y, activation, FEW_ROWS_TILE)
    else:
        x = x if is_describable(x) else x.clone(memory_format=torch.contiguous_format)
        launch_with_descriptors(x, weight, bias, y, activation, best_tile(M, N, slots, True))
    # endregion
    return y


@lru_cache
def prepare(kernel: Any, grid: tuple[int, ...], *numbers: Any, **settings: Any) -> Any:
    """A launch that lacks only its tensors. It keeps what kernel[grid] looks up on every call."""
    rest = *numbers, *(settings[name] for name in kernel.arg_names if name in settings)
    kept: dict[Any, Any] = {}

    def launch(*tensors: Any) -> None:
        device = tensors[0].get_device()
        kinds = device, *[t if t is None else (t.dtype, t.data_ptr() % 16) for t in tensors]
        if (run := kept.get(kinds)) and device == torch.cuda.current_device():
            stream = triton.runtime.driver.active.get_current_stream(device)
            run(*[t if t is None else t.data_ptr() for t in tensors], *rest, stream=stream)
            return
        with torch.cuda.device(device):
            if compiled := kernel[grid](*tensors, *numbers, **settings):  # None if interpreted
                kept[kinds] = compiled[(*grid, 1, 1)]

    return launch


def is_watched(*inputs: Any) -> bool:
    """Whether a tracer or autograd has to see this call. If not, it can skip their layers."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or get_proxy_mode():
        return True
    for x in [x for x in inputs if isinstance(x, Tensor)]:
        if unpack_dual(x).tangent is not None:
            raise NotImplementedError("this kernel has no forward-mode derivative")
        is_plain = type(x) in (Tensor, nn.Parameter) and torch.func.debug_unwrap(x) is x
        if not is_plain or (x.requires_grad and torch.is_grad_enabled()):
            return True
    return False


def operator(function: Any, fake: Any) -> Any:
    """`function`, as a custom operator when it is watched. `fake` gives the results' shapes."""
    name = f"{function.__name__}_{zlib.crc32(__name__.encode())}"
    while hasattr(torch.ops.triton_measured, name):  # never replace another copy's operator
        name += "0"
    op = torch.library.custom_op(f"triton_measured::{name}", function, mutates_args=())
    op.register_fake(fake)
    return lambda *inputs: op(*inputs) if is_watched(*inputs) else function(*inputs)


project_op = operator(project, lambda x, weight, *_: x.new_empty(x.shape[0], weight.shape[0]))


def check_tensor(name: str, tensor: Tensor, x: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")
    if (tensor.dtype, tensor.device) != (x.dtype, x.device):
        found = f"{tensor.dtype} on {tensor.device}"
        raise ValueError(f"x is {x.dtype} on {x.device}, but {name} is {found}")


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    check_tensor("x", x, x)
    check_tensor("weight", weight, x)
    if weight.ndim != 2 or x.ndim == 0 or x.shape[-1] != weight.shape[1]:
        shapes = f"{tuple(x.shape)} and {tuple(weight.shape)}"
        raise ValueError(f"x and weight must be [..., K] and [N, K], but are {shapes}")
    (*leading, K), N = x.shape, weight.shape[0]
    if bias is not None:
        check_tensor("bias", bias, x)
        if bias.shape != (N,):
            raise ValueError(f"bias must be [{N}], but is {tuple(bias.shape)}")
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {ACTIVATIONS}, but is {activation!r}")
    if (M := math.prod(leading)) >= 2**30 or N >= 2**30 or K >= 2**30:
        raise ValueError("x and weight must have under 2**30 rows and columns")
    if x.ndim == 2:
        return project_op(x, weight, bias, activation)
    return project_op(x.reshape(M, K), weight, bias, activation).view(*leading, N)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    weight = torch.randn(72, 144, device=device, dtype=torch.float16) / 12
    bias = torch.randn(72, device=device, dtype=torch.float16)
    for shape in ((144,), (2, 35, 144)):
        x = torch.randn(shape, device=device, dtype=torch.float16)
        z = torch.nn.functional.linear(x.double(), weight.double(), bias.double())
        expected = torch.nn.functional.gelu(z, approximate="tanh").half()
        ours = linear(x, weight, bias, "gelu_tanh")
        torch.testing.assert_close(ours, expected, rtol=2e-3, atol=2e-3)
        print(f"linear matches PyTorch on x of shape {shape}")
