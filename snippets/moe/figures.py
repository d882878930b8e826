"""What the pages show of these snippets and that needs no GPU."""

from types import ModuleType

import torch

from triton_measured.spec import Recording, Row, variants

IDS = torch.tensor([[2, 0], [0, 1], [0, 2], [2, 0], [1, 0]])  # five tokens, three experts
HEIGHT = 4
ROWS = torch.tensor([[12, 0], [1, 8], [2, 13], [14, 3], [9, 4]])  # where those picks go


def strips(module: ModuleType) -> list[Row]:
    picks, experts = module.sort_picks(IDS, 3, HEIGHT)
    return [
        {
            "Strip": strip,
            "Expert": int(experts[strip]) if rows[0] >= 0 else "spare",
            "Picks": ", ".join(map(str, rows)),
            "Their tokens": ", ".join(str(pick // 2) for pick in rows if pick >= 0) or "none",
        }
        for strip, rows in enumerate(picks.view(-1, HEIGHT).tolist())
    ]


def gathering(module: ModuleType) -> None:
    """The three experts' weights are drawn one above another, each with two gates and two ups."""
    picks, experts = module.sort_picks(IDS, 3, HEIGHT)
    x, gate_up, hidden = torch.ones(5, 4), torch.ones(3 * 4, 4), torch.ones(16, 2)
    tensors = x, gate_up, torch.ones(5, 2), hidden, picks, experts
    module.expand_kernel[(4,)](*tensors, 2, 4, TOP_K=2, BLOCK_M=HEIGHT, BLOCK_N=2, BLOCK_K=4)


def combining(module: ModuleType) -> None:
    results, y = torch.ones(16, 4), torch.ones(5, 4)
    module.combine_kernel[(5,)](results, y, IDS, ROWS, 5, 4, 3, TOP_K=2, BLOCK_M=1, BLOCK_N=4)


strip_table = Recording("moe_atomic.py", "strips", "interpreted", strips)
gather_picture = Recording(
    "moe_atomic.py",
    "gather",
    "interpreted",
    variants(gathering, only=["x_ptr", "gate_up_ptr", "hidden_ptr"]),
)
combine_picture = Recording(
    "moe.py", "combine", "interpreted", variants(combining, only=["results_ptr", "y_ptr"])
)
