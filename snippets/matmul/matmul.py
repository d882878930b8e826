"""Matrix multiplication (GEMM) for any shape and layout, summed in fp32.

a: [M, K], b: [K, N], of one dtype (fp32, fp16 or bf16) on one device. Returns a @ b as a new
contiguous tensor. fp32 keeps its full precision unless you pass allow_tf32=True. No gradient.

On Hopper and data-center Blackwell, 16-bit matrices take a persistent kernel that reads through
tensor descriptors. Large ones with misaligned rows are first copied, which costs their size in
memory. Small misaligned ones, fp32 and other cards take a kernel on plain pointers, which is
autotuned on the first call for each N, K and power of two of M.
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
GROUP = tl.constexpr(8)


@triton.jit
def grouped_order(tile, tiles_m, tiles_n):
    """Number the tiles down the columns of a band of GROUP tile rows, then the next band."""
    band_top = tile // (GROUP * tiles_n) * GROUP
    band_height = tl.minimum(tiles_m - band_top, GROUP)  # the last band may be shorter
    place = tile - band_top * tiles_n
    return band_top + place % band_height, place // band_height


Tile = tuple[int, int, int, int]  # BLOCK_M, BLOCK_N, warps, stages
# region: tiles
# Each tile's rate on a full H100, as a share of the largest one's.
TILES = {(128, 256, 8, 3): 1.0, (128, 128, 4, 5): 0.93, (64, 128, 4, 5): 0.7}
# endregion


@triton.jit
def load_tile(desc, row, col, COLUMN_MAJOR: tl.constexpr):
    """A descriptor needs contiguous rows, so that of a column-major matrix is of its transpose."""
    return desc.load([col, row]).T if COLUMN_MAJOR else desc.load([row, col])


@triton.jit
def matmul_descriptor_kernel(
    a_desc, b_desc, c_desc, M, N, K,
    A_COLUMN_MAJOR: tl.constexpr, B_COLUMN_MAJOR: tl.constexpr, C_COLUMN_MAJOR: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    # flatten=True joins the two loops, so the next tile's loads start while this one is stored.
    for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True):
        tile_m, tile_n = grouped_order(tile, tiles_m, tiles_n)
        row, col = tile_m * BLOCK_M, tile_n * BLOCK_N
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            a = load_tile(a_desc, row, k, A_COLUMN_MAJOR)
            b = load_tile(b_desc, k, col, B_COLUMN_MAJOR)
            total = tl.dot(a, b, total)
        if C_COLUMN_MAJOR:
            c_desc.store([col, row], total.to(c_desc.dtype).T)
        else:
            c_desc.store([row, col], total.to(c_desc.dtype))


@triton.jit
def copy_kernel(source_desc, target_desc, n_cols, ROWS: tl.constexpr, COLS: tl.constexpr):
    tile, tiles_across = tl.program_id(0), tl.cdiv(n_cols, COLS)
    corner = [tile // tiles_across * ROWS, tile % tiles_across * COLS]
    target_desc.store(corner, source_desc.load(corner))


def config(block_m: int, block_n: int, block_k: int, warps: int, stages: int) -> triton.Config:
    sizes = {"BLOCK_M": block_m, "BLOCK_N": block_n, "BLOCK_K": block_k}
    return triton.Config(sizes, num_warps=warps, num_stages=stages)


# The autotuner skips any that need more shared memory than the card has. The last fits them all.
HALF_CONFIGS = [config(128, 256, 64, 8, 3), config(128, 128, 32, 4, 4), config(64, 64, 64, 4, 3)]
FP32_CONFIGS = [config(128, 128, 16, 8, 3), config(64, 64, 32, 4, 3)]


def configs_for_dtype(_: Any, arguments: dict[str, Any], **__: Any) -> list[triton.Config]:
    return FP32_CONFIGS if arguments["a_ptr"].dtype == torch.float32 else HALF_CONFIGS


@triton.autotune(
    HALF_CONFIGS[-1:] if INTERPRETED else HALF_CONFIGS + FP32_CONFIGS,
    key=["m_class", "N", "K", "a_col_stride", "b_col_stride", "PRECISION"],
    prune_configs_by={"early_config_prune": configs_for_dtype},
)
@triton.jit
def matmul_pointer_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K, m_class,
    a_row_stride, a_col_stride, b_row_stride, b_col_stride,
    PRECISION: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    tile_m, tile_n = grouped_order(tl.program_id(0), tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N))
    # Every index is widened before it meets a stride, or offsets would wrap at 2**31.
    rows = tile_m.to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    cols = tile_n.to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    ks = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + rows * a_row_stride + ks.to(tl.int64)[None, :] * a_col_stride
    b_ptrs = b_ptr + ks.to(tl.int64)[:, None] * b_row_stride + cols * b_col_stride

    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        a = tl.load(a_ptrs, mask=(rows < M) & (ks[None, :] < K - start), other=0.0)
        b = tl.load(b_ptrs, mask=(ks[:, None] < K - start) & (cols < N), other=0.0)
        total = tl.dot(a, b, total, input_precision=PRECISION)
        a_ptrs += tl.cast(a_col_stride, tl.int64) * BLOCK_K
        b_ptrs += tl.cast(b_row_stride, tl.int64) * BLOCK_K
    tl.store(c_ptr + rows * N + cols, total, mask=(rows < M) & (cols < N))


def is_column_major(matrix: Tensor) -> bool:
    return matrix.stride(1) != 1


def is_describable(matrix: Tensor) -> bool:
    """Whether TMA can address it: 16-bit elements in 16-byte-aligned runs."""
    pitch, step = matrix.stride()[::-1] if is_column_major(matrix) else matrix.stride()
    aligned = pitch > 0 and pitch % 8 == 0 and matrix.data_ptr() % 16 == 0
    return matrix.itemsize == 2 and step == 1 and aligned and max(matrix.shape) < 2**30


def describe(matrix: Tensor, rows: int, cols: int) -> TensorDescriptor:
    if is_column_major(matrix):
        return TensorDescriptor.from_tensor(matrix.T, [cols, rows])
    return TensorDescriptor.from_tensor(matrix, [rows, cols])


def padded_like(matrix: Tensor) -> Tensor:
    """An empty matrix of the same shape, whose rows start on 128-byte cache lines."""
    n_rows, n_cols = matrix.shape
    return matrix.new_empty(n_rows, triton.cdiv(n_cols, 64) * 64)[:, :n_cols]


def with_aligned_rows(matrix: Tensor) -> Tensor:
    """A describable matrix, or its padded copy if its rows do not start on cache lines."""
    if is_column_major(matrix):
        return with_aligned_rows(matrix.T).T
    if matrix.stride(0) % 64 == 0:
        return matrix
    (n_rows, n_cols), copy = matrix.shape, padded_like(matrix)
    grid = (triton.cdiv(n_rows, 16) * triton.cdiv(n_cols, 256),)
    copy_kernel[grid](describe(matrix, 16, 256), describe(copy, 16, 256), n_cols, ROWS=16, COLS=256)
    return copy


@lru_cache(maxsize=4096)
def plan(M: int, N: int, slots: int) -> tuple[bool, Tile, int]:
    """Whether to turn the product, the tile that should finish first, and how many programs.

    Tiles run in waves of one for each SM, and a last wave of three takes as long as a
    full one. Wide tiles are faster than tall ones, so where tall ones would fill the waves better
    the product is turned: c.T = b.T @ a.T.
    """
    options = []
    for turned, (rows, cols) in ((False, (M, N)), (True, (N, M))):
        for tile, rate in TILES.items():
            n_tiles = triton.cdiv(rows, tile[0]) * triton.cdiv(cols, tile[1])
            waves = triton.cdiv(n_tiles, slots)
            programs = triton.cdiv(n_tiles, waves)  # more would only idle in the last wave
            options.append((waves * tile[0] * tile[1] / rate, turned, tile, programs))
    return min(options)[1:]


def matmul_with_descriptors(a: Tensor, b: Tensor, c: Tensor, slots: int) -> None:
    turned, (block_m, block_n, warps, stages), programs = plan(*c.shape, slots)
    if turned:
        a, b, c = b.T, a.T, c.T
    (M, K), N = a.shape, b.shape[1]
    # region: realign
    # b is two thirds of what a wide tile loads. Read this many times, it repays an aligning copy.
    if M >= 16 * block_m:
        b = with_aligned_rows(b)
    # endregion
    matmul_descriptor_kernel[(programs,)](
        describe(a, block_m, 64), describe(b, 64, block_n), describe(c, block_m, block_n), M, N, K,
        A_COLUMN_MAJOR=is_column_major(a),
        B_COLUMN_MAJOR=is_column_major(b),
        C_COLUMN_MAJOR=is_column_major(c),
        BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=64, num_warps=warps, num_stages=stages,
    )  # fmt: skip


def matmul_with_padding(a: Tensor, b: Tensor, c: Tensor, slots: int) -> None:
    """Copying grows with the square of the size and the product with its cube, so it pays."""
    a, b = (m if is_describable(m) else padded_like(m).copy_(m) for m in (a, b))
    product = c if is_describable(c) else padded_like(c)
    matmul_with_descriptors(a, b, product, slots)
    if product is not c:
        c.copy_(product)


def matmul_with_pointers(a: Tensor, b: Tensor, c: Tensor, tf32: bool) -> None:
    (M, K), N = a.shape, b.shape[1]

    def grid(config: dict[str, int]) -> tuple[int]:
        return (math.ceil(M / config["BLOCK_M"]) * math.ceil(N / config["BLOCK_N"]),)

    matmul_pointer_kernel[grid](
        a, b, c, M, N, K, (M - 1).bit_length(), *a.stride(), *b.stride(),
        PRECISION="tf32" if tf32 and a.dtype == torch.float32 else "ieee",
    )  # fmt: skip


@lru_cache
def descriptor_slots(device: torch.device) -> int:
    """The card's SMs, or 0 if it lacks TMA or the room for TILES."""
    if INTERPRETED:
        return 4
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count if card.major in (9, 10) and not torch.version.hip else 0


def multiply(a: Tensor, b: Tensor, allow_tf32: bool) -> Tensor:
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N)
    if min(M, N, K) == 0:
        return c.zero_()
    # region: dispatch
    slots = descriptor_slots(a.device)
    with torch.cuda.device_of(a):
        if slots and all(map(is_describable, (a, b, c))):
            matmul_with_descriptors(a, b, c, slots)
        elif slots and a.itemsize == 2 and min(M, N, K) >= 512:
            matmul_with_padding(a, b, c, slots)
        else:
            matmul_with_pointers(a, b, c, allow_tf32)
    # endregion
    return c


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


multiply_op = operator(multiply, fake=lambda a, b, _: a.new_empty(a.shape[0], b.shape[1]))


def check_tensor(name: str, tensor: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")


def matmul(a: Tensor, b: Tensor, allow_tf32: bool = False) -> Tensor:
    check_tensor("a", a)
    check_tensor("b", b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
        raise ValueError(f"a and b must be [M, K] and [K, N], but are {shapes}")
    if (a.dtype, a.device) != (b.dtype, b.device):
        raise ValueError(f"a is {a.dtype} on {a.device}, but b is {b.dtype} on {b.device}")
    return multiply_op(a, b, bool(allow_tf32))


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    for dtype, tolerance in ((torch.float16, 2e-3), (torch.float32, 1e-4)):
        a = torch.randn(200, 136, device=device, dtype=dtype)
        b = torch.randn(312, 136, device=device, dtype=dtype).T
        expected = (a.double() @ b.double()).to(dtype)
        torch.testing.assert_close(matmul(a, b), expected, rtol=tolerance, atol=tolerance)
        print(f"matmul matches PyTorch in {dtype}")
