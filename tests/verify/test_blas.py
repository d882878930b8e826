"""An accumulating product in a check keeps PyTorch's meaning, and the small terms."""

import pytest
import torch

from triton_measured.verify.blas import whole_products


@pytest.mark.parametrize("rows", [1, 2, 64])
def test_many_tiny_terms_survive_beside_a_large_total(rows):
    total = torch.ones(rows, 17)
    with whole_products():
        total.addmm_(torch.full((rows, 2**15), 2.0**-35), torch.ones(2**15, 17))
    assert torch.equal(total, torch.full((rows, 17), 1 + 2.0**-20))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize(("beta", "alpha"), [(1, 1), (0, 1), (0.5, -2)])
def test_it_means_what_pytorch_means(dtype, beta, alpha):
    torch.manual_seed(0)
    total, a, b = torch.randn(3, 5, 5, dtype=dtype)
    if beta == 0:
        total.fill_(torch.nan)
    expected = total.addmm(a, b, beta=beta, alpha=alpha)
    with whole_products():
        assert total.addmm_(a, b, beta=beta, alpha=alpha) is total
    torch.testing.assert_close(total, expected)
