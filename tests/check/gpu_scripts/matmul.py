"""Written for a GPU: an autotuned product, held to a tolerance that only a GPU meets."""

import sys

import torch
import triton
import triton.language as tl

IS_CUDA = triton.runtime.driver.active.get_current_target().backend == "cuda"
TILES = [(128, 4), (64, 2)] if IS_CUDA else [(64, 4)]


@triton.autotune([triton.Config({"TILE": t}, num_warps=w) for t, w in TILES], key=["M", "N", "K"])
@triton.jit
def matmul_kernel(a_ptr, b_ptr, c_ptr, M, N, K, TILE: tl.constexpr, STEP: tl.constexpr = 32):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, STEP):
        k = start + tl.arange(0, STEP)
        a = tl.load(a_ptr + rows % M * K + k[None, :], mask=k[None, :] < K, other=0.0)
        b = tl.load(b_ptr + k[:, None] * N + columns % N, mask=k[:, None] < K, other=0.0)
        total = tl.dot(a, b, total)
    tl.store(c_ptr + rows * N + columns, total, mask=rows < M and columns < N)


def matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = torch.empty(M, N, device=a.device, dtype=a.dtype)
    matmul_kernel[lambda m: (triton.cdiv(M, m["TILE"]), triton.cdiv(N, m["TILE"]))](
        a, b, c, M, N, K
    )
    return c


size = int(sys.argv[1]) if sys.argv[1:] else 400
a, b = torch.randn(2, size, size, device="cuda:0", dtype=torch.float16)
assert torch.allclose(matmul(a, b), (a.double() @ b.double()).half(), atol=1e-3, rtol=0)
