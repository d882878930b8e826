"""A launcher inside nested modules, with a default device."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def scale_kernel(x_ptr, gain_ptr, out_ptr, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    at = tl.program_id(0) * WIDTH + columns
    tl.store(out_ptr + at, tl.load(x_ptr + at) * tl.load(gain_ptr + columns))


class Scale(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.full((width,), 2.0))
        self.register_buffer("calls", torch.tensor(0))
        self.plain = torch.ones(1)

    def forward(self, x):
        out = torch.empty(x.shape, dtype=x.dtype)
        scale_kernel[(len(x),)](x, self.gain, out, WIDTH=x.shape[1])
        return out


class Twice(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inner = Scale(width)

    def forward(self, x):
        return self.inner(self.inner(x))


model = Twice(16).cuda().half().eval()
inner = model.inner
with torch.device("cuda"):
    x = torch.randn(3, 16, dtype=torch.float16)
torch.set_default_device("cuda")
is_right = torch.equal(model(x), 4 * x)
print(is_right, inner.training, inner.calls.device, inner.plain.device, x.device)
print(next(model.parameters()).dtype, inner.calls.dtype, inner.plain.dtype)
