"""Linear attention and the gated delta rule in PyTorch, and flash-linear-attention's kernels.

Both work in chunks, since autograd would keep a state for each token of a plain loop. Products are
in the inputs' dtype, and the state and the decays in fp32 at least.
"""

import os
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from triton_measured.spec import Function, Rival

CHUNK = 64


def widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def in_chunks(x: Tensor) -> Tensor:
    """[B, T, H, D] as [N, B, H, CHUNK, D], padded with zeros. There is at least one chunk."""
    n_chunks = max(-(-x.shape[1] // CHUNK), 1)
    x = F.pad(x, (0, 0, 0, 0, 0, n_chunks * CHUNK - x.shape[1]))
    return x.unflatten(1, (n_chunks, CHUNK)).permute(1, 0, 3, 2, 4).contiguous()


def decays(g: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From the chunk's start, between two tokens, and to its end. Each is a sum of its own."""
    between = g.expand(*g.shape[:-1], CHUNK).tril(-1).cumsum(-2).exp().tril()
    return g.cumsum(-2).exp(), between, between[..., -1, :, None]


def linear_parts(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> tuple[Tensor, ...]:
    q, k, v, g = map(in_chunks, (q, k, v, widened(g)[..., None]))
    from_start, between, to_end = decays(g)
    return q, from_start, (q @ k.mT * between).to(v.dtype) @ v, k.mT @ (v * to_end).to(v.dtype)


def linear_step(state: Tensor, *parts: Tensor) -> tuple[Tensor, Tensor]:
    q, from_start, within, added = parts
    out = q @ state.to(q.dtype) * from_start + within
    return out.to(q.dtype), state * from_start[..., -1:, :] + added


def delta_parts(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
    q, k, v, g, beta = map(in_chunks, (q, k, v, widened(g)[..., None], beta[..., None]))
    from_start, between, to_end = decays(g)
    weights, identity = between * beta.mT, torch.eye(CHUNK, dtype=g.dtype, device=g.device)
    overlaps = (k @ k.mT * weights).tril(-1)
    inverse = torch.linalg.solve_triangular(identity + overlaps, identity, upper=False)
    scores = q @ k.mT * weights
    return q, k, v, inverse.to(k.dtype), scores.to(k.dtype), from_start, to_end * beta


def delta_step(scale: float, state: Tensor, *parts: Tensor) -> tuple[Tensor, Tensor]:
    q, k, v, inverse, scores, from_start, written = parts
    rounded = state.to(k.dtype)
    errors = inverse @ (v - k @ rounded * from_start).to(k.dtype)
    out = scale * (q @ rounded * from_start + scores @ errors)
    return out.to(k.dtype), state * from_start[..., -1:, :] + k.mT @ (errors * written).to(k.dtype)


def scan(
    step: Function, state: Tensor, parts: tuple[Tensor, ...], n_tokens: int
) -> tuple[Tensor, Tensor]:
    outs = []
    for chunk in zip(*(part.unbind() for part in parts), strict=True):
        out, state = step(state, *chunk)
        outs.append(out.transpose(1, 2))
    return torch.cat(outs, 1)[:, :n_tokens], state


def zero_state(k: Tensor, v: Tensor) -> Tensor:
    return widened(k.new_zeros(k.shape[0], *k.shape[2:], v.shape[3]))


def linear_attention(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, chunk: int = CHUNK,
    parts: Function = linear_parts, step: Function = linear_step,
) -> Tensor:  # fmt: skip
    """`chunk` is the launchers' option, which changes nothing in the result."""
    return scan(step, zero_state(k, v), parts(q, k, v, g), q.shape[1])[0]


def gated_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor,
    scale: float | None = None, initial_state: Tensor | None = None,
    parts: Function = delta_parts, step: Function = delta_step,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    first = zero_state(k, v) if initial_state is None else initial_state
    step = partial(step, k.shape[3] ** -0.5 if scale is None else scale)
    out, final = scan(step, widened(first), parts(q, k, v, g, beta), q.shape[1])
    return out, final.to(first.dtype)


def in_parts(function: Function, parts: Rival, step: Rival) -> Rival:
    """The loop stays in Python: torch.compile would unroll it, and compile every chunk apart."""
    return lambda: partial(function, parts=parts(), step=step())


def flash_linear_attention() -> Function:
    # Or it would keep the tiles that it chose while other processes had the GPU.
    os.environ["FLA_CACHE_RESULTS"] = "0"
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    return partial(chunk_gated_delta_rule, output_final_state=True)
