"""What the pages show of these snippets and that needs no GPU."""

import torch

from triton_measured.spec import (
    Recording,
    variants,
)


def halves(m: int, n: int, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.ones(m, k, dtype=torch.float16), torch.ones(k, n, dtype=torch.float16)


steps_picture = Recording(
    "matmul_tiles.py",
    "steps",
    "interpreted",
    variants(lambda module, k: module.matmul(*halves(40, 48, k), 16), {"K": (32, 40)}, tile=4),
)
WAVES = variants(lambda module: module.matmul(*halves(256, 384, 48), 16), tile=16, together=24)
plain_picture = Recording("matmul_tiles.py", "waves", "interpreted", WAVES)
grouped_picture = Recording("matmul_grouped.py", "waves", "interpreted", WAVES)
