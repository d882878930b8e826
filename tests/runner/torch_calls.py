"""Calls that must mean the same to PyTorch and to the page's stand-in for it.

`x` is a tensor of any dtype, shape and layout, and `like` has its shape and dtype. `y` has any
dtype, and usually broadcasts with it, as does `mask`. `f` and `g` are floats of `x`'s shape, and
`m` is a matrix of floats. `s` is a number, `d` and `e` are axes, `keep` is a truth value, `n` is
from 0 to 4, and `i` is a vector of indices.
"""

import operator
import random
import re
import warnings

import numpy as np

_UNARY = """exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan sinh cosh tanh
    asin acos atan erf sigmoid abs neg relu floor ceil trunc round sign square isnan isinf isfinite
    logical_not bitwise_not clone detach numel t squeeze flatten ravel nonzero is_floating_point"""
_BINARY = """add sub subtract mul multiply div divide true_divide floor_divide remainder fmod
    maximum minimum max min atan2 lt le gt ge eq ne logical_and logical_or logical_xor bitwise_and
    bitwise_or bitwise_xor"""
_OPERATORS = "+ - * / // % < <= > >= == != & | ^"
_REDUCTIONS = "sum mean amax amin all any max min argmax argmin var std"
_MAKERS = "zeros ones"
_CONVERSIONS = "float double half bfloat16 bool long int short char cpu contiguous"

_OTHERS = """
x.abs().byte(); x.to(y.dtype); x.to(y); x.to(dtype=y.dtype, copy=True); x.to("cpu", y.dtype)
x.type_as(y); x.type(y.dtype); x.to(x.dtype) is x; x.contiguous() is x; x.is_contiguous()
x.clone(memory_format=torch.contiguous_format); x.size(); x.size(d); x.stride(d); x.dim()
x.nelement(), x.element_size(), x.nbytes, x.itemsize, x.ndim, x.is_cuda, x.requires_grad, x.grad
x.shape[1:] + (2,); x.shape.numel(); x.storage_offset(); x.tolist(); x.item(); len(x); list(x)
x.get_device()
bool(x); int(x); float(x); s in x; x == None; x.numpy().tolist(); np.asarray(x).shape
torch.is_tensor(x), torch.is_tensor(s); f"{f.sum().double().round():.2f}"; [0, 1, 2, 3][i[:1]]
torch.result_type(x, y); torch.result_type(x, s); torch.promote_types(x.dtype, y.dtype)
[getattr(torch.finfo(f.dtype), k) for k in ("bits", "eps", "tiny", "min", "max")]
torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max; torch.get_default_dtype()
torch.broadcast_shapes(x.shape, y.shape); torch.Size([n, 2]); x.dtype.is_floating_point
repr(torch.device("cuda", n)), str(torch.device("cuda:1")), torch.device("cpu") == x.device

torch.tensor(x.tolist()); torch.tensor([s, n]); torch.tensor([[keep], [True]]); torch.tensor(s)
torch.tensor([s, n], dtype=x.dtype); torch.tensor(range(n)); torch.tensor([x.sum(), y.sum()])
torch.tensor(x.numpy()); torch.tensor([np.float64(s)]); torch.as_tensor(x.numpy(), dtype=y.dtype)
torch.from_numpy(x.numpy()); torch.as_tensor([s]); torch.tensor([300], dtype=torch.int8)
torch.full((n, 2), s); torch.full([n], s, dtype=x.dtype); torch.full_like(x, s)
x.new_full((n,), s); torch.arange(n); torch.arange(s, 9); torch.arange(n, s, -0.5)
torch.arange(n, dtype=f.dtype); torch.arange(0, 9, n); torch.linspace(s, 9, n); torch.eye(n, 2)
torch.empty(n, 3).zero_(); torch.empty_like(x).fill_(s); x.new_empty(x.shape).copy_(y)
torch.empty_like(x, memory_format=torch.contiguous_format).zero_(); torch.zeros(size=(n, 2))
torch.empty_strided((n, 2), (1, 7)).fill_(1); torch.zeros(-1); torch.zeros(2, dtype=np.float32)
torch.randn(n + 1, 2, dtype=x.dtype).zero_(); torch.rand((n,), dtype=x.dtype).zero_()
torch.randn_like(x).zero_(); torch.rand_like(x).zero_(); torch.randperm(n).sort().values
torch.randint(n, n + 1, (2, 3), dtype=f.dtype); torch.randint(1, size=(n,))
f.clone().normal_(s, 0); f.clone().uniform_(2, 3).floor()

x.view(-1); x.view(n, -1); x.view(*x.shape[::-1]); x.view(1, *x.shape, 1); x.view_as(like)
x.view(y.dtype).shape, x.view(y.dtype).stride(); m.nan_to_num().view(torch.int16); x.reshape(-1, n)
torch.reshape(x, x.shape[::-1]); x.reshape_as(y); x.flatten(d, e); x.unflatten(d, (n, -1))
x.squeeze(d); x.squeeze((0, 2)); x.unsqueeze(d); x.transpose(d, e); x.swapaxes(d, e); m.T
x.mT; x.data; x.permute(d, e); torch.permute(x, (2, 0, 1)); x.expand(n, *x.shape)
x.expand(-1, n); y.expand_as(x); y.broadcast_to(x.shape); x.narrow(d, e, n); x.select(d, e)
x.split(n, d); x.split([1, n], d); x.chunk(n, d); x.unbind(d); x.unfold(d, n, 2); m.diagonal()
m.as_strided((n, 2), (1, 2)); m.as_strided((n,), (2,), 1)

x[d]; x[n:]; x[::2, e]; x[::-1]; x[..., None, d:n]; x[None, :, e]; x[...]; x[()]; x[i]
x[:, i]; x[i, i]; x[0, :, i]; x[i, :, i]; x[:, i, i]; x[i[:, None], i]; x[[0, -1]]; x[..., [d]]
x[x > 0]; x[:, (x > 0).any(0)]; x[i.sum() * 0]; x[i.float()]; x[i - 2, None]; x[[]]
assign(x, d, s); assign(x, ..., y); assign(x, (..., slice(n)), s); assign(x, x > 0, s)
assign(x, i, s); assign(x, (0, slice(None), i), s); assign(x, x > 0, like[x > 0])
assign(m, [0, 1], m[:2].to(x.dtype, copy=True)); assign(x, 0, like[:1])
x.nonzero(as_tuple=True); torch.where(x > 0); x.index_select(d, i)
x.gather(d, like.argsort(dim=d, stable=True)); m.gather(1, i[:, None])
x.scatter(d, like.argsort(dim=d, stable=True), like); m.clone().scatter_(1, i[:, None], s)
x.scatter_add(d, (like > 0).long(), like); x.index_add(d, i, like.index_select(d, i))

torch.cat([x, like], d); torch.concat((x, y)); torch.stack([x, like], dim=d); x.repeat(n, 1, 2)
x.repeat_interleave(n); m.repeat_interleave(2, dim=d); i.repeat_interleave(i); x.flip(d)
torch.flip(x, dims=[0, -1]); x.roll(n); x.roll(e, d); x.tril(); x.triu(d); x.diag(d)

-x; +x; abs(x); ~x; x ** 2; x ** s; 2 ** x.clamp(-4, 4); x.clamp(-3, 3).pow(y.clamp(-3, 3))
x << n; x >> n; x.bitwise_left_shift(n); x.bitwise_right_shift(n); np.float32(2) * x
x.add(like, alpha=s + 0); x.sub(like, alpha=2); x.div(y, rounding_mode="floor")
x.div(y, rounding_mode="trunc"); f.float().round(decimals=1); x.clamp(s); x.clip(max=s)
x.clamp(-1, s); x.clamp(min=like); x.clamp_min(s); x.clamp_max(s); x.nan_to_num()
m.nan_to_num(0, 0, 0).lerp(m[0].sign(), 0.5)
torch.where(mask, x, y); torch.where(mask, x, s); torch.where(mask, s, 0); x.where(mask, like)
torch.where(f, x, x); x.masked_fill(mask, s); x.clone().masked_fill_(mask, s)
x.isclose(like, atol=1); torch.allclose(x, y); torch.allclose(f, f + 0.01, rtol=0, atol=0.1)
x.equal(x.clone()), torch.equal(x, like); torch.add(x, like, out=torch.empty_like(x))
x.add_(y); x.mul_(s); x.div_(2); x.exp_(); x.clamp_(0, 1); x.zero_(); x.copy_(y); x.sub_(like)
operator.iadd(x, s); operator.ifloordiv(x, 2); operator.ior(x, like)

x.sum((0, 2), keepdim=keep); x.sum(axis=d, keepdims=keep); x.sum(dtype=f.dtype); x.sum(())
x.mean(d, dtype=torch.float64); f.var(d, unbiased=False); f.std(d, correction=n); f.var(False)
f.var(d, keep); x.logsumexp(d, keep); x.count_nonzero(); x.count_nonzero(d); x.norm()
f.norm(1, d); f.norm(dim=d, keepdim=keep); f.norm(float("inf")); torch.linalg.vector_norm(f, dim=d)
x.cumsum(d); x.clamp(-2, 2).cumprod(d); x.clamp(-1, 1).prod(); x.prod(d, keep)
x.softmax(d); torch.log_softmax(x, dim=d); x.max(d).indices
F.softmax(x, d, dtype=torch.float32); F.log_softmax(f, dim=d); i.bincount(minlength=n)
x.sort(dim=d, descending=keep, stable=True); x.topk(n, d, keep).values

m @ m.T; f @ g.mT; x.matmul(like); m @ m[0]; m.mm(m.T); m.mv(m[0]); f.bmm(g.mT); m @ y
torch.dot(m[0], m[-1]); torch.outer(i, m[0]); torch.addmm(m[:, 0], m, m.T, beta=n, alpha=2)
torch.einsum("ij,kj->ik", m, m).contiguous(); torch.einsum("...i,...i", f, g).contiguous()

F.relu(x); F.relu(x, inplace=True); F.sigmoid(x); F.tanh(x); F.silu(x); F.leaky_relu(f, 0.2)
F.elu(f); F.softplus(f, 2, 3); F.gelu(m.clamp(max=9)); F.gelu(m, approximate="tanh"); F.normalize(m)
F.dropout(f, 0.5, training=False); F.dropout(m, 1.0); F.linear(m, m, m[:, 0]); F.linear(f, m)
F.layer_norm(f, f.shape[-1:]); F.layer_norm(m, (m.shape[1],), m[0], m[-1], 0.1)
torch.layer_norm(m, m.shape); F.rms_norm(m, m.shape[1:], m[0]).contiguous(); F.layer_norm(m, (n,))
torch.rms_norm(m * 0.001, m.shape[1:]).contiguous(); F.embedding(i, m); F.one_hot(i, n)
F.one_hot(i); F.pad(m.contiguous(), (1, n), value=2); F.pad(x, (0, 1, n, 0)).contiguous()
F.mse_loss(f, g); F.mse_loss(f, g, reduction="sum"); F.cross_entropy(m[:len(i)], i)
F.cross_entropy(m[:len(i)], i, ignore_index=1, reduction="none", label_smoothing=0.25)
F.scaled_dot_product_attention(m, m / 2, m, is_causal=keep).contiguous()
F.scaled_dot_product_attention(m, m, m, m @ m.T > 9, scale=0.25).contiguous()
F.scaled_dot_product_attention(*[m.repeat(k, 1, 1) for k in (4, 2, 2)], enable_gqa=True) + 0

f.requires_grad_() * 2; x.requires_grad_().sum(); f.requires_grad_().add_(1)
f.requires_grad_().detach(); f.requires_grad_().numpy(); torch.no_grad()(abs)(f.requires_grad_())
torch.ones(2, requires_grad=True).T.half().is_leaf; torch.is_grad_enabled()
torch.inference_mode()(torch.is_grad_enabled)(); torch.enable_grad()(torch.is_grad_enabled)()

torch.testing.assert_close(x, x.clone()); torch.testing.assert_close(x, like)
torch.testing.assert_close(m, m * (1 + 0.0005 * 4**n)); torch.testing.assert_close([s], [n])
torch.testing.assert_close(f, g, rtol=0.5, atol=2 * n, equal_nan=keep)
torch.testing.assert_close(x, x.double(), check_dtype=keep); torch.testing.assert_close(x, s)
torch.testing.assert_close({"a": x}, {"a": x.contiguous()}, check_stride=True)

repr(x); str(f.double() * 10.0 ** (3 * d)); repr(x.repeat(n, 2, 9, 11)); repr(x.shape); f"{x}"
"""

CALLS = [
    *(f"torch.{name}(x)" for name in _UNARY.split()),
    *(f"x.{name}(y)" for name in _BINARY.split()),
    *(f"{a} {sign} {b}" for sign in _OPERATORS.split() for a, b in ("xy", "xs", "sx")),
    *(f"x.{name}({how})" for name in _REDUCTIONS.split() for how in ("", "d", "d, keepdim=keep")),
    *(f"torch.{name}(n, 2, dtype=x.dtype)" for name in _MAKERS.split()),
    *(f"torch.{name}_like(x), x.new_{name}((n, 1))" for name in _MAKERS.split()),
    *(f"x.{name}()" for name in _CONVERSIONS.split()),
    *(call for line in _OTHERS.splitlines() for call in line.split("; ") if call),
]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = [*FLOATS, "float32", "bool", "uint8", "int8", "int32", "int64"]


def random_tensor(library, draw, shape, dtype):
    """Transposed, with gaps, at an offset or expanded, as it happens."""
    order = draw.sample(range(len(shape)), len(shape))
    order = order if draw.random() < 0.5 else sorted(order, reverse=True)
    strides, step = [0] * len(shape), draw.choice([1, 1, 1, 2])
    for dim in order:
        if draw.random() > 0.05:
            strides[dim], step = step, step * max(shape[dim], 1) + draw.choice([0, 0, 0, 1])
    offset = draw.choice([0, 0, 3])
    values = [draw.randint(0 if dtype == "uint8" else -24, 24) / 4 for _ in range(offset + step)]
    if dtype in FLOATS and draw.random() < 0.1:
        values[-1] = values[offset] = draw.choice([np.nan, np.inf, -np.inf])
    storage = library.tensor(values).to(getattr(library, dtype))
    return storage.as_strided(shape, strides, offset)


def assign(x, index, value):
    x[index] = value
    return x


class Names(dict):
    """What the calls refer to. Each is made when it is first used, the same for both libraries."""

    def __init__(self, library, seed):
        super().__init__(torch=library, F=library.nn.functional, np=np, operator=operator)
        draw, self.seed = random.Random(seed), seed
        shape = draw.choices([0, 1, 2, 3, 4], [1, 4, 8, 6, 6], k=draw.choice([0, 1, 2, 2, 3, 3]))
        other = [draw.choice([n, n, n, 1]) for n in shape[draw.choice([0, 0, 1, 3]) :]]
        dtype, floats = draw.choice(DTYPES), draw.choice(FLOATS)
        self.tensors = {
            **dict.fromkeys(["x", "like"], (shape, dtype)),
            **dict.fromkeys("fg", (shape, floats)),
            "y": (other if draw.random() < 0.95 else [5], draw.choice([dtype, *DTYPES])),
            "mask": (other, "bool"),
            "m": ([draw.randint(2, 4), draw.randint(2, 4)], floats),
        }
        self.update(
            assign=assign,
            s=draw.choice([True, 0, 2, -3, 0.5, -1.25, 3.0]),
            d=draw.choice([-2, -1, -1, 0, 0, 1, 2]),
            e=draw.choice([-1, 0, 1]),
            n=draw.randint(0, 4),
            keep=draw.random() < 0.5,
            i=library.tensor(draw.choices([0, 1, 2], [4, 4, 1], k=draw.randint(1, 3))),
        )

    def __missing__(self, name):
        draw = random.Random(f"{self.seed}{name}")
        self[name] = random_tensor(self["torch"], draw, *self.tensors[name])
        return self[name]


def outcome(library, call, seed):
    names = Names(library, seed)
    try:
        with warnings.catch_warnings(action="ignore"):
            for name in re.findall(r"\w+", call):
                if name in names.tensors:
                    names[name]
            return eval(call, dict(names)), names
    except Exception as error:
        return error, names
