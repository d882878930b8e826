"""What the pages show of these snippets and that needs no GPU."""

from types import ModuleType

import torch
import triton

from triton_measured.spec import (
    Recording,
    Row,
    variants,
)

from .spec import SIZES

STARTS, ENDS = torch.tensor([0, 6, 6]), torch.tensor([6, 6, 15])


def three_groups(module: ModuleType) -> None:
    """The three weights are drawn one above another."""
    groups, rows = module.number_strips(STARTS, ENDS, 15, 4)
    x, weights, y = torch.ones(15, 4), torch.ones(3 * 4, 4), torch.ones(15, 4)
    module.grouped_kernel[(len(groups),)](x, weights, groups, rows, ENDS, y, 4, 4, 4, 4, 4)


def strip_table(module: ModuleType) -> list[Row]:
    groups, rows = (column.tolist() for column in module.number_strips(STARTS, ENDS, 15, 4))
    return [
        {"Strip": strip, "Group": group, "First row": row, "Rows kept": kept}
        for strip, (group, row) in enumerate(zip(groups, rows, strict=True))
        for kept in [min(max(int(ENDS[group]) - row, 0), 4)]
    ]


def padding(module: ModuleType) -> list[Row]:
    """How the timed case fills strips of each height."""
    return [
        {"BLOCK_M": height, "Strips": count, "Rows computed": count * height}
        for height in (64, 128, 256)
        for count in [sum(triton.cdiv(size, height) for size in SIZES)]
    ]


strips_picture = Recording(
    "grouped_strips.py",
    "strips",
    "interpreted",
    variants(three_groups, only=["x_ptr", "weights_ptr", "y_ptr"]),
)
numbering = Recording("grouped_strips.py", "numbering", "interpreted", strip_table)
waste = Recording("grouped_matmul.py", "padding", "interpreted", padding)
extremes = Recording(
    "grouped_matmul.py",
    "sizes",
    "interpreted",
    lambda module: {"Smallest": min(SIZES), "Largest": max(SIZES)},
)
