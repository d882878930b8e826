"""Test filled.py, which must lie in the same folder."""

# region: test
import torch
from filled import entropy, reference

from triton_measured.testing import assert_matches

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
assert_matches(entropy, reference, torch.randn(8, 1008, device=device))
# endregion
