"""The gated delta rule, the linear attention of Gated DeltaNet, computed a chunk at a time.

q, k: [B, T, H, K]. v: [B, T, H, V]. K and V are at most 256. All three are of one dtype (fp32, fp16
or bf16); under autocast they are cast to its dtype. g, the logarithm of the decay, and beta:
[B, T, H]. initial_state: [B, H, K, V], or None for zeros. These three may have any of those dtypes.
Each head keeps a state S, and for each token does

    S = exp(g) * S;  S += beta * outer(k, v - k @ S);  out = scale * q @ S

with scale = K ** -0.5 by default. Returns out, [B, T, H, V], and the final state, in the dtype of
initial_state or else in fp32. Both have gradients, with the same bits on every run. g = -inf clears
the state. S grows without bound unless beta * |k|² <= 2, so normalize k. A NaN or an infinity in
another input may also spoil up to 63 tokens before it. Rows that are not contiguous are copied.
"""

import zlib
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode

INTERPRETED = triton.knobs.runtime.interpret
DEVICE = "cpu" if INTERPRETED else "cuda"
MAX_WIDTH = 256  # a program holds whole rows of a head


@triton.jit
def dot(a, b, total=None):
    return tl.dot(a, b, total, input_precision="ieee")


@triton.jit
def find_rows(ptr, strides, place, dims, WIDTH: tl.constexpr):
    """Pointers to a [tokens, dims] tile of one head, and its mask."""
    sequence, head, tokens, n_tokens = place
    ptr += sequence * strides[0] + head * strides[2]
    mask = (tokens[:, None] < n_tokens) & (dims[None, :] < WIDTH)
    return ptr + tokens[:, None] * strides[1] + dims[None, :], mask


@triton.jit
def load_rows(ptr, strides, place, dims, WIDTH: tl.constexpr):
    ptrs, mask = find_rows(ptr, strides, place, dims, WIDTH)
    return tl.load(ptrs, mask=mask, other=0.0)


@triton.jit
def store_rows(ptr, strides, place, dims, WIDTH: tl.constexpr, rows):
    ptrs, mask = find_rows(ptr, strides, place, dims, WIDTH)
    tl.store(ptrs, rows, mask=mask)


@triton.jit
def scratch(ptr, slot, rows, cols, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    """Each chunk of each head has a slot in the scratch tensors, padded so as to need no mask."""
    return ptr + slot * (HEIGHT * WIDTH) + (rows[:, None] * WIDTH + cols[None, :])


@triton.jit
def find_chunk(slot, n_tokens, n_heads, CHUNK: tl.constexpr):
    n_chunks, chunk = tl.cdiv(n_tokens, CHUNK), slot // n_heads
    tokens = chunk % n_chunks * CHUNK + tl.arange(0, CHUNK)
    return chunk // n_chunks, slot % n_heads, tokens, n_tokens


@triton.jit
def find_gates(place, n_heads):
    sequence, head, tokens, n_tokens = place
    return (sequence * n_tokens + tokens) * n_heads + head, tokens < n_tokens


@triton.jit
def decays_of(g, steps, dtype: tl.constexpr):
    """What is left of a value: from the chunk's start, between two tokens, and at its end."""
    g = tl.where(g < -128, -128, g)  # as good as -inf, which cannot be subtracted from itself
    g = g.to(tl.float64 if dtype == tl.float32 else tl.float32)  # differences lose digits
    log = tl.cumsum(g, 0)
    between = tl.exp((log[:, None] - log[None, :]).to(tl.float32))
    between = tl.where(steps[:, None] >= steps[None, :], between, 0.0)
    return tl.exp(log.to(tl.float32)), between, tl.exp((tl.sum(g) - log).to(tl.float32))


@triton.jit
def invert(lower, dtype: tl.constexpr):
    """The inverse of I + lower, for a tile that is zero on and above its diagonal."""
    steps = tl.arange(0, lower.shape[0])
    apart = steps[:, None] ^ steps[None, :]  # below n, if both lie in one diagonal block of n × n
    inverse = tl.where(apart == 0, 1.0, tl.where(apart == 1, -lower, 0.0)).to(dtype)
    lower = lower.to(dtype)
    for level in tl.static_range(1, 6):
        if 2**level < lower.shape[0]:
            corners = dot(dot(inverse, lower).to(dtype), inverse)
            inverse = tl.where(apart >> level == 1, (-corners).to(dtype), inverse)
    return inverse


@triton.jit(do_not_specialize=["n_tokens", "n_heads"])
def solve_kernel(
    q_ptr, k_ptr, g_ptr, beta_ptr, inverse_ptr, scores_ptr, factors_ptr,
    q_strides, k_strides, n_tokens, n_heads, scale,
    K: tl.constexpr, DIM_K: tl.constexpr, CHUNK: tl.constexpr,
):  # fmt: skip
    """All that can be known of a chunk without its state. One program for each chunk and head."""
    dtype: tl.constexpr = k_ptr.dtype.element_ty
    slot = tl.program_id(0).to(tl.int64)
    place = find_chunk(slot, n_tokens, n_heads, CHUNK)
    steps, dims = tl.arange(0, CHUNK), tl.arange(0, DIM_K)
    gates, exists = find_gates(place, n_heads)
    g = tl.load(g_ptr + gates, mask=exists, other=0.0).to(tl.float32)
    beta = tl.load(beta_ptr + gates, mask=exists, other=0.0).to(tl.float32)
    q = load_rows(q_ptr, q_strides, place, dims, K)
    k = load_rows(k_ptr, k_strides, place, dims, K)
    square = scratch(0, slot, steps, steps, CHUNK, CHUNK)
    # region: solve
    from_start, between, to_end = decays_of(g, steps, dtype)
    weights = between * beta[None, :]
    tl.store(scores_ptr + square, dot(q, k.T) * weights * scale)
    overlaps = tl.where(steps[:, None] > steps[None, :], dot(k, k.T) * weights, 0.0)
    tl.store(inverse_ptr + square, invert(overlaps, dtype))
    tl.store(factors_ptr + slot * 2 * CHUNK + steps, from_start)
    tl.store(factors_ptr + slot * 2 * CHUNK + CHUNK + steps, to_end * beta)
    # endregion


@triton.jit
def find_strip(
    n_heads, dims, K: tl.constexpr, V: tl.constexpr, DIM_V: tl.constexpr, BLOCK: tl.constexpr
):
    """A program takes BLOCK columns of one head's state, and holds them transposed."""
    program, n_strips = tl.program_id(0).to(tl.int64), DIM_V // BLOCK
    owner, cols = program // n_strips, tl.program_id(0) % n_strips * BLOCK + tl.arange(0, BLOCK)
    cells = owner * K * V + dims[None, :] * V + cols[:, None]
    return owner // n_heads, owner % n_heads, cols, cells, (dims[None, :] < K) & (cols[:, None] < V)


@triton.jit
def load_factors(factors_ptr, slot, steps):
    """The decay from the chunk's start, beta times the decay to its end, and the whole decay."""
    CHUNK: tl.constexpr = steps.shape[0]
    ptr = factors_ptr + slot * 2 * CHUNK
    from_start, written = tl.load(ptr + steps), tl.load(ptr + CHUNK + steps)
    return from_start[None, :], written[None, :], tl.load(ptr + CHUNK - 1)


@triton.jit(do_not_specialize=["n_tokens", "n_heads"])
def forward_kernel(
    q_ptr, k_ptr, v_ptr, inverse_ptr, scores_ptr, factors_ptr, initial_ptr,
    out_ptr, final_ptr, states_ptr, errors_ptr,
    q_strides, k_strides, v_strides, out_strides, n_tokens, n_heads, scale,
    K: tl.constexpr, V: tl.constexpr, DIM_K: tl.constexpr, DIM_V: tl.constexpr,
    CHUNK: tl.constexpr, BLOCK: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Carries the state through the chunks. It stores either the results, or, for the backward
    pass, each chunk's first state and errors."""
    dtype: tl.constexpr = k_ptr.dtype.element_ty
    steps, dims = tl.arange(0, CHUNK), tl.arange(0, DIM_K)
    sequence, head, cols, cells, in_state = find_strip(n_heads, dims, K, V, DIM_V, BLOCK)
    state = tl.zeros((BLOCK, DIM_K), tl.float32)
    if initial_ptr is not None:
        state = tl.load(initial_ptr + cells, mask=in_state, other=0.0).to(tl.float32)
    n_chunks = tl.cdiv(n_tokens, CHUNK)
    for chunk in tl.range(n_chunks, num_stages=STAGES):
        slot = (sequence * n_chunks + chunk) * n_heads + head
        place = sequence, head, tl.cast(chunk, tl.int64) * CHUNK + steps, n_tokens
        square = scratch(0, slot, steps, steps, CHUNK, CHUNK)
        k = load_rows(k_ptr, k_strides, place, dims, K)
        v = load_rows(v_ptr, v_strides, place, cols, V)
        from_start, written, whole = load_factors(factors_ptr, slot, steps)
        # region: carry
        rounded = state.to(dtype)
        misses = v.T - dot(rounded, k.T) * from_start
        errors = dot(misses.to(dtype), tl.load(inverse_ptr + square).T)
        if out_ptr is not None:
            q = load_rows(q_ptr, q_strides, place, dims, K)
            out = dot(rounded, q.T) * (from_start * scale)
            out = dot(errors.to(dtype), tl.load(scores_ptr + square).T, out)
            store_rows(out_ptr, out_strides, place, cols, V, out.to(dtype).T)
        else:
            tl.store(scratch(states_ptr, slot, cols, dims, DIM_V, DIM_K), rounded)
            tl.store(scratch(errors_ptr, slot, cols, steps, DIM_V, CHUNK), errors)
        state = dot((errors * written).to(dtype), k, state * whole)
        # endregion
    if final_ptr is not None:
        tl.store(final_ptr + cells, state, mask=in_state)


@triton.jit(do_not_specialize=["n_tokens", "n_heads"])
def backward_kernel(
    q_ptr, k_ptr, d_out_ptr, inverse_ptr, scores_ptr, factors_ptr, d_final_ptr,
    dv_ptr, d_initial_ptr, d_states_ptr,
    q_strides, k_strides, d_out_strides, dv_strides, n_tokens, n_heads, scale,
    K: tl.constexpr, V: tl.constexpr, DIM_K: tl.constexpr, DIM_V: tl.constexpr,
    CHUNK: tl.constexpr, BLOCK: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Carries the state's gradient from the last chunk to the first, and finds dv on the way."""
    dtype: tl.constexpr = k_ptr.dtype.element_ty
    steps, dims = tl.arange(0, CHUNK), tl.arange(0, DIM_K)
    sequence, head, cols, cells, in_state = find_strip(n_heads, dims, K, V, DIM_V, BLOCK)
    d_state = tl.load(d_final_ptr + cells, mask=in_state, other=0.0).to(tl.float32)
    n_chunks = tl.cdiv(n_tokens, CHUNK)
    for done in tl.range(n_chunks, num_stages=STAGES):
        chunk = n_chunks - 1 - done
        slot = (sequence * n_chunks + chunk) * n_heads + head
        place = sequence, head, tl.cast(chunk, tl.int64) * CHUNK + steps, n_tokens
        square = scratch(0, slot, steps, steps, CHUNK, CHUNK)
        q = load_rows(q_ptr, q_strides, place, dims, K)
        k = load_rows(k_ptr, k_strides, place, dims, K)
        d_out = load_rows(d_out_ptr, d_out_strides, place, cols, V).T
        from_start, written, whole = load_factors(factors_ptr, slot, steps)
        # region: carry_back
        rounded = d_state.to(dtype)
        tl.store(scratch(d_states_ptr, slot, cols, dims, DIM_V, DIM_K), rounded)
        d_errors = dot(d_out, tl.load(scores_ptr + square), dot(rounded, k.T) * written)
        dv = dot(d_errors.to(dtype), tl.load(inverse_ptr + square))
        store_rows(dv_ptr, dv_strides, place, cols, V, dv.to(dtype).T)
        d_state = dot((d_out * (from_start * scale)).to(dtype), q, d_state * whole)
        d_state = dot((dv * -from_start).to(dtype), k, d_state)
        # endregion
    tl.store(d_initial_ptr + cells, d_state, mask=in_state)


@triton.jit(do_not_specialize=["n_tokens", "n_heads"])
def gradients_kernel(
    q_ptr, k_ptr, g_ptr, beta_ptr, d_out_ptr, dv_ptr, states_ptr, d_states_ptr, errors_ptr,
    dq_ptr, dk_ptr, dg_ptr, d_beta_ptr,
    q_strides, k_strides, d_out_strides, dv_strides, dq_strides, n_tokens, n_heads, scale,
    K: tl.constexpr, V: tl.constexpr, DIM_K: tl.constexpr, DIM_V: tl.constexpr,
    CHUNK: tl.constexpr, BLOCK: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """The gradients of q, k, g and beta. One program for each chunk and head."""
    dtype: tl.constexpr = k_ptr.dtype.element_ty
    slot = tl.program_id(0).to(tl.int64)
    place = find_chunk(slot, n_tokens, n_heads, CHUNK)
    steps, cols = tl.arange(0, CHUNK), tl.arange(0, DIM_V)
    gates, exists = find_gates(place, n_heads)
    g = tl.load(g_ptr + gates, mask=exists, other=0.0).to(tl.float32)
    beta = tl.load(beta_ptr + gates, mask=exists, other=0.0).to(tl.float32)
    d_out = load_rows(d_out_ptr, d_out_strides, place, cols, V)
    dv = load_rows(dv_ptr, dv_strides, place, cols, V)
    errors = tl.load(scratch(errors_ptr, slot, cols, steps, DIM_V, CHUNK)).T
    whole_q = load_rows(q_ptr, q_strides, place, tl.arange(0, DIM_K), K)
    whole_k = load_rows(k_ptr, k_strides, place, tl.arange(0, DIM_K), K)
    from_start, between, to_end = decays_of(g, steps, dtype)

    # region: within
    d_qk = dot(d_out, errors.T) * between * scale
    d_kk = tl.where(steps[:, None] > steps[None, :], -dot(dv, errors.T) * between, 0.0)
    pairs = d_qk * dot(whole_q, whole_k.T) + d_kk * dot(whole_k, whole_k.T)
    as_reader, d_beta = tl.sum(pairs * beta[None, :], 1), tl.sum(pairs, 0)
    d_qk, d_kk = (d_qk * beta[None, :]).to(dtype), (d_kk * beta[None, :]).to(dtype)
    d_kk += d_kk.T  # k stands on both sides of its product
    # endregion

    d_written, d_whole = tl.zeros((CHUNK,), tl.float32), tl.zeros((DIM_V,), tl.float32)
    for first in tl.range(0, K, BLOCK, num_stages=STAGES):
        dims = first + tl.arange(0, BLOCK)
        q = load_rows(q_ptr, q_strides, place, dims, K)
        k = load_rows(k_ptr, k_strides, place, dims, K)
        state = tl.load(scratch(states_ptr, slot, cols, dims, DIM_V, DIM_K))
        d_state = tl.load(scratch(d_states_ptr, slot, cols, dims, DIM_V, DIM_K))
        # region: across
        dq = dot(d_out, state) * (from_start * scale)[:, None]
        dk = dot(dv, state) * -from_start[:, None]
        as_reader += tl.sum(q * dq + k * dk, 1)
        store_rows(dq_ptr, dq_strides, place, dims, K, dot(d_qk, k, dq))
        d_write = dot(errors, d_state) * to_end[:, None]
        d_written += tl.sum(k * d_write, 1)
        dk = dot(d_qk.T, q, dot(d_kk, k, dk + d_write * beta[:, None]))
        store_rows(dk_ptr, dq_strides, place, dims, K, dk)
        d_whole += tl.sum(state.to(tl.float32) * d_state, 1)
        # endregion

    # region: gates
    d_beta += d_written
    d_log = as_reader - beta * d_beta
    at_end = tl.sum(beta * d_written) + tl.exp(tl.sum(g)) * tl.sum(d_whole)
    dg = tl.sum(tl.where(steps[:, None] <= steps[None, :], d_log[None, :], 0.0), 1) + at_end
    # endregion
    tl.store(dg_ptr + gates, dg, mask=exists)
    tl.store(d_beta_ptr + gates, d_beta, mask=exists)


class Tile(NamedTuple):
    block: int  # the columns of the state that a program carries; in gradients_kernel, its rows
    warps: int
    stages: int


def chunk_length(k: Tensor, v: Tensor) -> int:
    """Only chunks of 64 reach Hopper's own tensor core instructions. With those, Triton 3.6's ptxas
    gets gradients_kernel wrong for some widths and blocks, so check any other on the GPU."""
    if INTERPRETED or k.dtype == torch.float32:
        return 16
    is_hopper = torch.cuda.get_device_properties(k.device).major == 9 and not torch.version.hip
    is_checked = k.shape[3] == v.shape[3] == 128 or max(k.shape[3], v.shape[3]) <= 16
    return 64 if is_hopper and is_checked else 32


def choose_tiles(chunk: int, n_columns: int, device: Any) -> tuple[Tile, Tile]:
    """For the two kernels that carry the columns of all states, and for gradients_kernel."""
    if chunk == 16:
        return Tile(16, 4, 1), Tile(16, 8, 1)
    if chunk == 32:  # these fit the smallest shared memory, AMD's 64 KiB
        return Tile(32, 4, 2), Tile(16, 4, 1)
    is_few = n_columns <= 32 * torch.cuda.get_device_properties(device).multi_processor_count
    return Tile(32, 4, 3) if is_few else Tile(64, 4, 2), Tile(16, 4, 3)


def padded(width: int) -> int:
    return max(1 << (width - 1).bit_length(), 16)


@lru_cache
def plan(shape: Any, width_v: int, chunk: int, strides: Any, scale: Any, device: Any) -> Any:
    """A launch of each kernel. `strides` has those of q, k and v, and then any of d_out."""
    batch, n_tokens, n_heads, width_k = shape
    dim_k, dim_v = padded(width_k), padded(width_v)
    carry, rest = choose_tiles(chunk, batch * n_heads * dim_v, device)
    n_slots = batch * triton.cdiv(n_tokens, chunk) * n_heads
    n_strips = batch * n_heads * triton.cdiv(dim_v, carry.block)
    q, k, v, d_out = (s[:3] for s in (*strides[:3], strides[-1]))
    like_q, like_v = ((n_tokens * n_heads * w, n_heads * w, w) for w in (width_k, width_v))
    numbers = n_tokens, n_heads, width_k**-0.5 if scale is None else scale
    sizes = {"K": width_k, "DIM_K": dim_k, "CHUNK": chunk}

    def tiled(kernel: Any, n_programs: int, tile: Tile, dim: int, *strides: Any) -> Any:
        return prepare(
            kernel, (n_programs,), *strides, *numbers, **sizes, V=width_v, DIM_V=dim_v,
            BLOCK=min(tile.block, dim), STAGES=tile.stages, num_warps=tile.warps,
        )  # fmt: skip

    return SimpleNamespace(
        solve=prepare(solve_kernel, (n_slots,), q, k, *numbers, **sizes),
        forward=tiled(forward_kernel, n_strips, carry, dim_v, q, k, v, like_v),
        backward=tiled(backward_kernel, n_strips, carry, dim_v, q, k, d_out, like_v),
        gradients=tiled(gradients_kernel, n_slots, rest, dim_k, q, k, d_out, like_v, like_q),
    )


def contiguous_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def with_whole_rows(x: Tensor) -> Tensor:
    return x if x.stride(3) == 1 else x.contiguous()


def new_state(k: Tensor, v: Tensor, initial: Tensor | None) -> Tensor:
    dtype = torch.float32 if initial is None else initial.dtype
    return k.new_empty(k.shape[0], *k.shape[2:], v.shape[3], dtype=dtype)


def new_results(*inputs: Any) -> tuple[Tensor, ...]:
    """The output and the final state, then each chunk's inverse, scores and factors."""
    _, k, v, _, _, initial, _ = inputs
    chunk = chunk_length(k, v)
    n_slots = k.shape[0] * ((k.shape[1] + chunk - 1) // chunk) * k.shape[2]
    squares = [k.new_empty(n_slots, chunk, chunk) for _ in range(2)]
    factors = k.new_empty(n_slots, 2, chunk, dtype=torch.float32)
    return contiguous_like(v), new_state(k, v, initial), *squares, factors


def delta_forward(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor,
    initial: Tensor | None, scale: float | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    q, k, v = map(with_whole_rows, (q, k, v))
    out, final, inverse, scores, factors = new_results(q, k, v, g, beta, initial, scale)
    strides = q.stride(), k.stride(), v.stride()
    launch = plan(q.shape, v.shape[3], inverse.shape[1], strides, scale, q.device)
    launch.solve(q, k, g, beta, inverse, scores, factors)
    launch.forward(q, k, v, inverse, scores, factors, initial, out, final, None, None)
    return out, final, inverse, scores, factors


def new_gradients(*inputs: Any) -> tuple[Tensor, ...]:
    q, k, v, g, beta, initial = inputs[:6]
    return *map(contiguous_like, (q, k, v, g, beta)), new_state(k, v, initial)


def delta_backward(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, initial: Tensor | None,
    inverse: Tensor, scores: Tensor, factors: Tensor,
    scale: float | None, d_out: Tensor, d_final: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    q, k, v, d_out = map(with_whole_rows, (q, k, v, d_out))
    (n_slots, chunk, _), solved = inverse.shape, (inverse, scores, factors)
    strides = q.stride(), k.stride(), v.stride(), d_out.stride()
    launch = plan(q.shape, v.shape[3], chunk, strides, scale, q.device)
    dq, dk, dv, dg, d_beta, d_initial = new_gradients(q, k, v, g, beta, initial)
    states = k.new_empty(n_slots, padded(v.shape[3]), padded(k.shape[3]))
    d_states, errors = torch.empty_like(states), k.new_empty(*states.shape[:2], chunk)
    # region: launches
    launch.forward(q, k, v, *solved, initial, None, None, states, errors)
    launch.backward(q, k, d_out, *solved, d_final.contiguous(), dv, d_initial, d_states)
    launch.gradients(q, k, g, beta, d_out, dv, states, d_states, errors, dq, dk, dg, d_beta)
    # endregion
    return dq, dk, dv, dg, d_beta, d_initial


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


forward_op = operator(delta_forward, fake=new_results)
backward_op = operator(delta_backward, fake=new_gradients)


class GatedDeltaRule(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor]:
        out, final, *solved = forward_op(*inputs)
        ctx.save_for_backward(*inputs[:6], *solved)
        ctx.scale = inputs[6]
        return out, final

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_final: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        *gradients, d_initial = backward_op(*saved, ctx.scale, d_out, d_final)
        return *gradients, None if saved[5] is None else d_initial, None


def check_tensor(name: str, tensor: Tensor, q: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.device != q.device:
        raise ValueError(f"{name} is on {tensor.device}, but q is on {q.device}")


def gated_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor,
    scale: float | None = None, initial_state: Tensor | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    tensors = {"q": q, "k": k, "v": v, "g": g, "beta": beta}
    if initial_state is not None:
        tensors["initial_state"] = initial_state
    for name, tensor in tensors.items():
        check_tensor(name, tensor, q)
    if torch.is_autocast_enabled(DEVICE):
        q, k, v = (x.to(torch.get_autocast_dtype(DEVICE)) for x in (q, k, v))
        check_tensor("q", q, q)
    for name, x in ("q", q), ("k", k), ("v", v):
        if x.ndim != 4 or not 1 <= x.shape[3] <= MAX_WIDTH:
            wanted = f"[B, T, H, D] with D from 1 to {MAX_WIDTH}"
            raise ValueError(f"{name} must be {wanted}, but is {tuple(x.shape)}")
        if x.dtype != q.dtype:
            raise ValueError(f"{name} is {x.dtype}, but q is {q.dtype}")
    lead, state = q.shape[:3], (q.shape[0], *q.shape[2:], v.shape[3])
    shapes = q.shape, q.shape, (*lead, v.shape[3]), lead, lead, state
    for (name, tensor), shape in zip(tensors.items(), shapes, strict=False):
        if tensor.shape != shape:
            raise ValueError(f"{name} must be {tuple(shape)}, but is {tuple(tensor.shape)}")
    if not isinstance(scale, float | int | None):
        raise TypeError(f"scale must be a number or None, but is a {type(scale).__name__}")

    initial = None if initial_state is None else initial_state.contiguous()
    scale = None if scale is None else float(scale)
    inputs = q, k, v, g.contiguous(), beta.contiguous(), initial, scale
    return GatedDeltaRule.apply(*inputs) if is_watched(*inputs) else delta_forward(*inputs)[:2]


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 1, 20, 1, 16, device=DEVICE)
    g, beta = -0.2 * torch.rand_like(q[..., 0]), torch.rand_like(q[..., 0])
    k = nn.functional.normalize(k, dim=-1)
    leaves = [x.requires_grad_() for x in (q, k, v, g, beta)]
    state, rows = torch.zeros(1, 1, 16, 16, device=DEVICE), []
    for t in range(20):
        state = state * g[:, t, :, None, None].exp()
        error = v[:, t] - (k[:, t, :, :, None] * state).sum(2)
        state = state + (beta[..., None] * k)[:, t, :, :, None] * error[:, :, None]
        rows.append((q[:, t, :, :, None] * state).sum(2) / 16**0.5)
    ours, pytorch = gated_delta_rule(q, k, v, g, beta), (torch.stack(rows, 1), state)
    torch.testing.assert_close(ours, pytorch, rtol=1e-4, atol=1e-5)
    upstream = [torch.randn_like(y) for y in ours]
    gradients = [torch.autograd.grad(y, leaves, upstream) for y in (ours, pytorch)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
    print("gated_delta_rule and its gradients match PyTorch")
