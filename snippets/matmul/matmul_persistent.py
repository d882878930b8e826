"""Persistent matrix multiplication: one program for each SM, looping over tiles.

a: [M, K], b: [K, N], both contiguous and of one dtype (fp16 or bf16), under 2**31 elements.
K and N must be multiples of 8. Before Hopper, Triton turns descriptors into ordinary loads.
Returns a @ b. No gradient. matmul.py takes any layout and size, and fp32.
"""

import torch
import triton
import triton.language as tl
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


@triton.jit
def matmul_kernel(
    a_desc, b_desc, c_desc, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    # region: outer-loop
    # flatten=True joins the two loops, so the next tile's loads start while this one is stored.
    for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True):
        # endregion
        tile_m, tile_n = grouped_order(tile, tiles_m, tiles_n)
        row, col = tile_m * BLOCK_M, tile_n * BLOCK_N
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            total = tl.dot(a_desc.load([row, k]), b_desc.load([k, col]), total)
        c_desc.store([row, col], total.to(c_desc.dtype))


def tile_shape(device: torch.device) -> tuple[int, int, int]:
    """The tile that autotuning picks on an H100, or a small one for cards with less room."""
    if INTERPRETED or torch.version.hip:
        return 64, 64, 64
    is_large = torch.cuda.get_device_properties(device).major in (9, 10)  # Hopper, Blackwell
    return (128, 256, 64) if is_large else (64, 64, 64)


def check_tensor(name: str, tensor: torch.Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")
    if not tensor.is_contiguous():
        raise ValueError(f"{name} must be contiguous")


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    check_tensor("a", a)
    check_tensor("b", b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
        raise ValueError(f"a and b must be [M, K] and [K, N], but are {shapes}")
    if (a.dtype, a.device) != (b.dtype, b.device):
        raise ValueError(f"a is {a.dtype} on {a.device}, but b is {b.dtype} on {b.device}")
    (M, K), N = a.shape, b.shape[1]
    if min(M, N, K) == 0 or max(M * K, K * N, M * N) >= 2**31:
        raise ValueError("a, b and their product must each have 1 to 2**31 - 1 elements")
    if K % 8 or N % 8 or a.data_ptr() % 16 or b.data_ptr() % 16:
        raise ValueError("every row of a and b must start at a multiple of 16 bytes")

    c = torch.empty((M, N), dtype=a.dtype, device=a.device)
    block_m, block_n, block_k = tile_shape(a.device)
    # region: describe
    a_desc = TensorDescriptor.from_tensor(a, [block_m, block_k])
    b_desc = TensorDescriptor.from_tensor(b, [block_k, block_n])
    c_desc = TensorDescriptor.from_tensor(c, [block_m, block_n])
    # endregion
    # region: grid
    slots = 4 if INTERPRETED else torch.cuda.get_device_properties(a.device).multi_processor_count
    grid = (min(slots, triton.cdiv(M, block_m) * triton.cdiv(N, block_n)),)
    # endregion
    with torch.cuda.device_of(a):
        matmul_kernel[grid](
            a_desc, b_desc, c_desc, M, N, K,
            BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=block_k, num_warps=block_m // 16,
        )  # fmt: skip
    return c


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    a = torch.randn(200, 136, device=device, dtype=torch.float16)
    b = torch.randn(136, 312, device=device, dtype=torch.float16)
    torch.testing.assert_close(matmul(a, b), (a.float() @ b.float()).half(), rtol=2e-3, atol=1e-3)
    print("matmul matches PyTorch on 200 x 136 times 136 x 312")
