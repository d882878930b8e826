"""WRONG ON PURPOSE: attention with a sink, split along the keys, in which every part has the sink.

scores, values: [S], contiguous and fp32, for one query and values of one number. sink: a number.
Nothing subtracts a maximum here, so keep the scores small.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def part_kernel(scores_ptr, values_ptr, sums_ptr, totals_ptr, length, sink, PART: tl.constexpr):
    part = tl.program_id(0)
    keys = part * PART + tl.arange(0, PART)
    weights = tl.exp(tl.load(scores_ptr + keys, mask=keys < length, other=-float("inf")))
    values = tl.load(values_ptr + keys, mask=keys < length, other=0.0)
    # region: fault
    total = tl.sum(weights) + tl.exp(sink)
    # endregion
    tl.store(sums_ptr + part, tl.sum(weights * values))
    tl.store(totals_ptr + part, total)


def attend(scores: torch.Tensor, values: torch.Tensor, sink: float, part: int) -> torch.Tensor:
    parts = triton.cdiv(len(scores), part)
    sums, totals = scores.new_empty(parts), scores.new_empty(parts)
    part_kernel[(parts,)](scores, values, sums, totals, len(scores), sink, PART=part)
    return sums.sum() / totals.sum()


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    scores, values = torch.zeros(8, device=device), torch.full((8,), 9.0, device=device)
    for part in (8, 4, 2):
        print(f"parts of {part} keys: {attend(scores, values, 0.0, part).item():.2f}")
