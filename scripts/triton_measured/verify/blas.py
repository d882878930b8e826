"""Making PyTorch's accumulating product on the CPU round alike on every processor.

On AMD's, MKL adds each term of a thin fp32 product straight to the total, so that thousands of tiny
terms are each rounded at the total's size. A check would then measure that, and not the launcher.
"""

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch
from torch import Tensor


def whole_products() -> AbstractContextManager[Any]:
    """Inside it, `total.addmm_(a, b)` finishes the product before it adds that to the total."""
    real = Tensor.addmm_

    def addmm_(total: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
        if beta == 0 or total.dtype != torch.float32:
            return real(total, a, b, beta=beta, alpha=alpha)
        return total.mul_(beta).add_(real(torch.zeros_like(total), a, b, alpha=alpha))

    return mock.patch.object(Tensor, "addmm_", addmm_)
