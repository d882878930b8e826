"""What the pages show of these snippets and that needs no GPU."""

import re
from types import ModuleType
from unittest import mock

import torch
from torch import Tensor

from triton_measured.spec import (
    TARGETS,
    Recording,
    Row,
    UnfilledInputs,
    compiling_for,
    variants,
)

from .spec import llama

# In the pictures a key is one number, so that a row of the cache is a page.
ONE_NUMBER = {"KV_HEADS": 1, "GROUP": 1, "DIM": 1, "BLOCK_DIM": 1}


def scattered(module: ModuleType) -> None:
    table = torch.tensor([[5, 1, 6, 3], [2, 7, 0, 0]])
    k, v = torch.ones(2, 8, 4)
    module.decode_kernel[(2, 1)](
        torch.ones(2), k, v, table, torch.tensor([14, 7]), torch.empty(2), 4, 1.0,
        PAGE_SIZE=4, BLOCK_KEYS=8, **ONE_NUMBER,
    )  # fmt: skip


def three_rows() -> tuple[Tensor, ...]:
    """Each sequence has one page of 24, and so one row of the picture."""
    k, v = torch.ones(2, 3, 24)
    return torch.ones(3), k, v, torch.arange(3), torch.tensor([4, 24, 4])


def equal_counts(module: ModuleType) -> None:
    module.decode_kernel[(3, 1, 2)](
        *three_rows(), torch.empty(3, 2), torch.empty(3, 2), 1, 1.0,
        PAGE_SIZE=24, BLOCK_KEYS=2, **ONE_NUMBER,
    )  # fmt: skip


def equal_sizes(module: ModuleType) -> None:
    module.decode_kernel[(6,)](
        *three_rows(), torch.empty(3), torch.empty(6), torch.empty(6),
        3, 24, 5, 5, 3, 24, 1.0, None, 1, 0, 0, 24, 1, 0, 0, 24, 1, 0, 0, 1, 0, 1,
        PAGE_SIZE=24, RUN=2, SPLIT=True, EARLY=False, PART_KEYS=2,
        BLOCK_BATCH=4, BLOCK_KV_HEADS=1, BLOCK_KEYS=2, **ONE_NUMBER,
    )  # fmt: skip


pages_picture = Recording(
    "decode_unsplit.py", "pages", "interpreted", variants(scattered, only=["k_ptr"])
)
counts_picture = Recording(
    "decode_split.py", "parts", "interpreted", variants(equal_counts, only=["k_ptr"])
)
sizes_picture = Recording(
    "paged_decode.py", "parts", "interpreted", variants(equal_sizes, only=["lengths_ptr", "k_ptr"])
)


def buffers(module: ModuleType) -> list[Row]:
    """How many tiles of keys the compiler makes room for, at Llama's shape on an H100."""
    arguments = llama(1024)(UnfilledInputs("buffers", torch.bfloat16, "cpu"))
    rows: list[Row] = []
    for stages in (2, 3):
        module.plan.cache_clear()
        with (
            compiling_for(TARGETS["sm_90"]) as kernels,
            mock.patch.object(module, "STAGES", stages),
        ):
            module.paged_decode(*arguments)
        (count,) = set(re.findall(r"memdesc<(\d+)x32x128xbf16", kernels[0].asm["ttgir"]))
        shared = kernels[0].metadata.shared
        rows.append({"num_stages": stages, "Buffers for keys": int(count), "Shared bytes": shared})
    module.plan.cache_clear()
    return rows


buffers_table = Recording("paged_decode.py", "buffers", "compiled", buffers)
