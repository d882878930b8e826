"""Written for a GPU, autotuned, in fp16 and with a transposed operand."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"TILE": 64, "STEP": 32}, num_stages=3, num_warps=8),
        triton.Config({"TILE": 32, "STEP": 16}, num_stages=4, num_warps=4),
    ],
    key=["M", "N", "K"],
)
@triton.heuristics({"RAGGED": lambda given: given["K"] % given["STEP"] != 0})
@triton.jit
def product_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K, a_m, a_k, b_k, b_n,
    TILE: tl.constexpr, STEP: tl.constexpr, RAGGED: tl.constexpr,
):  # fmt: skip
    tl.assume(a_m > 0)
    rows = tl.program_id(0) // tl.cdiv(N, TILE) * TILE + tl.arange(0, TILE)[:, None]
    cols = tl.program_id(0) % tl.cdiv(N, TILE) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for step in range(0, tl.cdiv(K, STEP)):
        ks = step * STEP + tl.arange(0, STEP)
        a = tl.load(a_ptr + rows % M * a_m + ks[None, :] * a_k, mask=ks[None, :] < K, other=0.0)
        b = tl.load(b_ptr + ks[:, None] * b_k + cols % N * b_n, mask=ks[:, None] < K, other=0.0)
        total = tl.dot(a, b, total)
    tl.store(c_ptr + rows * N + cols, total.to(tl.float16), mask=(rows < M) & (cols < N))


def matmul(a, b):
    assert a.is_contiguous()
    (M, K), N = a.shape, b.size(1)
    c = torch.empty((M, N), device=a.device, dtype=torch.float16)
    product_kernel[lambda META: (triton.cdiv(M, META["TILE"]) * triton.cdiv(N, META["TILE"]),)](
        a, b, c, M, N, K, *a.stride(), *b.stride()
    )
    return c


a = torch.rand((70, 50), device="cuda", dtype=torch.float16) - 0.5
b = torch.randn(90, 50).cuda().half().T
torch.cuda.synchronize()
print(torch.allclose(matmul(a, b), torch.matmul(a, b), atol=1e-2, rtol=0))
print(product_kernel.best_config.kwargs, hasattr(torch, "float8_e5m2"))
