"""What the pages show of these snippets and that needs no GPU."""

import torch

from triton_measured.spec import (
    Recording,
    variants,
)

VIEWS = {
    "x": lambda x: x,
    "x.T": lambda x: x.T,
    "x[:, ::2]": lambda x: x[:, ::2],
    "x[1:, 2:]": lambda x: x[1:, 2:],
}

ids_picture = Recording(
    "program_ids.py",
    "blocks",
    "interpreted",
    variants(
        lambda module, n, block: module.sign(torch.ones(n), block),
        {"Length": (10, 16, 27), "Block": (2, 4, 8, 16)},
    ),
)
copy_picture = Recording(
    "copy_blocks.py",
    "blocks",
    "interpreted",
    variants(
        lambda module, n, block: module.copy(torch.ones(n), block),
        {"Length": (3, 13, 16, 17), "Block": (4, 8, 16)},
    ),
)
lookup_picture = Recording(
    "lookup_rows.py",
    "rows",
    "interpreted",
    variants(lambda module: module.lookup(torch.ones(5, 4), torch.tensor([3, 0, -1, 3]))),
)
views_picture = Recording(
    "copy_tiles.py",
    "views",
    "interpreted",
    variants(
        lambda module, view, block: module.copy(VIEWS[view](torch.ones(4, 6)), block),
        {"View": list(VIEWS), "Block": (2, 4)},
        memory=["x_ptr"],
    ),
)
edges_picture = Recording(
    "copy_tiles.py",
    "edges",
    "interpreted",
    variants(
        lambda module, rows, columns: module.copy(torch.ones(rows, columns), 4),
        {"Rows": (5, 8), "Columns": (6, 8)},
    ),
)
