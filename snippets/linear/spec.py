"""The linear layer: what the snippets must equal, and what they are timed on."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import inf, nan
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from triton_measured.evidence.schema import Row
from triton_measured.inputs import Inputs
from triton_measured.spec import (
    Arguments,
    Case,
    Function,
    Operation,
    Recording,
    Rival,
    Snippet,
    Timed,
    compiled,
    eager,
    random,
    with_layouts,
)
from triton_measured.timing.alternatives import that_fit
from triton_measured.timing.race import median_times_us
from triton_measured.verify.accuracy import errors
from triton_measured.verify.compiler_output import instructions
from triton_measured.verify.offline import TARGETS, compiling_for
from triton_measured.verify.pictures import variants

BF16, HALVES, FP32 = (torch.bfloat16,), (torch.bfloat16, torch.float16), (torch.float32,)
GELU = {"activation": "gelu_tanh"}


def reference(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    activation: str | None = None,
) -> torch.Tensor:
    z = F.linear(x, weight, bias)
    if activation == "gelu_tanh":
        return F.gelu(z, approximate="tanh")
    return z if activation is None else getattr(F, activation)(z)


def vendor_gelu(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, activation: str
) -> torch.Tensor:
    """cuBLASLt's own epilogue, whose GELU is the tanh form."""
    return torch._addmm_activation(bias, x, weight.T, use_gelu=True)


def useful_bytes(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> int:
    outputs = len(x) * len(weight) * x.itemsize
    return x.nbytes + weight.nbytes + outputs + (0 if bias is None else bias.nbytes)


def flops(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> int:
    return 2 * x.numel() * len(weight)


RIVALS: dict[str, Rival] = {"PyTorch": eager(reference), "torch.compile": compiled(reference)}
FEW_ROWS = Operation(reference, RIVALS, useful_bytes, flops, "memory")
MANY_ROWS = Operation(reference, RIVALS, useful_bytes, flops, "compute")
WITH_VENDOR = Operation(
    reference, RIVALS | {"cuBLASLt epilogue": eager(vendor_gelu)}, useful_bytes, flops, "compute"
)


def sizes(m: int, n: int, k: int, bias: bool = True, spread: float = 1.0) -> Arguments:
    """The weight is scaled so that the products have about this standard deviation."""

    def arguments(new: Inputs) -> tuple[torch.Tensor, ...]:
        tensors = new(m, k), new(n, k).mul_(spread / max(k, 1) ** 0.5)
        return (*tensors, new(n)) if bias else tensors

    return arguments


def with_specials(m: int) -> Arguments:
    def arguments(new: Inputs) -> tuple[torch.Tensor, ...]:
        x, weight, bias = sizes(m, 24, 48)(new)
        weight[3, 47], bias[5], bias[6], bias[23] = nan, inf, -inf, 1e4
        return x, weight, bias

    return arguments


def rows_apart(m: int) -> Arguments:
    return lambda new: (new.far_apart(m, 48) if m > 1 else new(1, 48), new.far_apart(8, 48))


ORDINARY = Case("ragged tiles", sizes(70, 72, 144), GELU)
SMALL = sizes(20, 24, 48)
REFUSALS = [
    Case("widths differ", lambda new: (new(1, 16), new(8, 24)), refused="weight"),
    Case("a stack of weights", lambda new: (new(1, 16), new(2, 8, 16)), refused="weight"),
    Case("a number for x", lambda new: (new(), new(8, 1)), refused="x"),
]
EPILOGUE_REFUSALS = [
    Case("a short bias", lambda new: (new(4, 16), new(8, 16), new(7)), refused="bias"),
    Case("an unknown activation", SMALL, {"activation": "tanh"}, refused="activation"),
]
CASES = [
    ORDINARY,
    Case("one row", sizes(1, 7, 2064), {"activation": "silu"}, compiled=True),
    Case("odd sizes", sizes(17, 33, 65), {"activation": "relu"}),
    Case("an odd number of outputs", sizes(5, 41, 48), dtypes=HALVES),
    Case("one short row, with no bias", sizes(1, 40, 192, bias=False)),
    Case("a few rows, with no bias", sizes(5, 136, 272, bias=False), dtypes=HALVES),
    Case("a short last band of tiles", sizes(1100, 72, 16), dtypes=HALVES),
    *(
        Case(f"{name} of large values", sizes(20, 24, 48, spread=8), {"activation": name})
        for name in ("relu", "silu", "gelu", "gelu_tanh")
    ),
    *(
        Case(f"infinities and NaN, {name}, {m} rows", with_specials(m), {"activation": name})
        for name, m in (("relu", 20), ("silu", 20), ("gelu", 1), ("gelu_tanh", 20))
    ),
    *(Case(f"x of shape {s}", random(s, [24, 48])) for s in ((48,), (1, 1, 48), (2, 0, 48))),
    Case("a transposed batch", lambda new: (new(5, 3, 48).transpose(0, 1), new(24, 48))),
    *(
        Case(f"sizes {s}", sizes(*s), dtypes=HALVES)
        for s in ((0, 8, 8), (8, 0, 8), (8, 8, 0), (1, 8, 0), (1, 1, 1), (3, 1, 1))
    ),
    *with_layouts(SMALL, ["bias"], x=0, weight=1, bias=2),
    *(
        replace(case, name=f"one row, {case.name}")
        for case in with_layouts(sizes(1, 24, 48), ["x", "bias"], x=0, weight=1, bias=2)
    ),
    *(
        Case(f"{m} rows, and rows 2³¹ apart", rows_apart(m), dtypes=HALVES, last_rows=8)
        for m in (1, 3)
    ),
    Case("fp32 rows 2³¹ apart", rows_apart(3), dtypes=FP32, last_rows=8),
    Case("many waves", sizes(4000, 2048, 208), GELU, gpu_only=True, compiled=True),
    Case(
        "many waves, exact GELU",
        sizes(4000, 2048, 208),
        {"activation": "gelu"},
        BF16,
        gpu_only=True,
    ),
    Case("GPT-2's vocabulary", sizes(300, 50257, 64), dtypes=BF16, gpu_only=True),
    Case("140,001 outputs of one row", sizes(1, 140001, 2048), dtypes=BF16, gpu_only=True),
    *(
        Case(f"a layer of {s}", sizes(*s, bias=False), dtypes=BF16, gpu_only=True, repeatable=True)
        for s in (
            *((1, 4096, 14336), (1, 192, 576), (1, 576, 1536), (16, 4096, 4096), (16, 6144, 4096)),
            *((64, 4096, 4096), (128, 4096, 14336), (128, 6144, 4096), (128, 14336, 4096)),
            (128, 1536, 576),
        )
    ),
    Case("over 2³¹ results", sizes(2**24 + 64, 128, 16), dtypes=BF16, last_rows=128, gpu_only=True),
    *REFUSALS,
    *EPILOGUE_REFUSALS,
]


def timed(name: str, m: int, n: int, k: int) -> Timed:
    return Timed(name, f"{m:,} × {n:,} × {k:,}", sizes(m, n, k, bias=False))


SQUARE = sizes(4096, 4096, 4096)
FUSED = Timed("linear-gelu", "4,096³, bias and tanh GELU", SQUARE, GELU, operation=WITH_VENDOR)
ONE_ROW = timed("linear-one-row", 1, 28672, 4096)
SWEEP = [
    replace(timed(f"linear-rows-{m}", m, 4096, 4096), sweep="Rows", size=m)
    for m in (1, 2, 16, 64, 128, 1024)
]
OTHERS = [
    Timed(
        "linear-gelu-exact",
        "4,096³, bias and exact GELU",
        SQUARE,
        {"activation": "gelu"},
        operation=MANY_ROWS,
    ),
    Timed(
        "linear-transposed",
        "4,096³, x transposed",
        lambda new: (new(4096, 4096).T, new(4096, 4096)),
        operation=MANY_ROWS,
    ),
    timed("linear-vocabulary", 1, 128256, 4096),
    timed("linear-small", 1, 1536, 576),
    timed("call-linear", 8, 256, 4096),
]

Settings = Mapping[str, Function]  # each takes x, weight, bias and y, and writes y


def race(settings: Settings, arguments: Arguments, activation: str | None = None) -> Row:
    """The µs of each setting, once it has given the right answer. "PyTorch" is timed with them."""
    x, weight, *rest = arguments(Inputs("race", torch.bfloat16, "cuda"))
    bias = rest[0] if rest else None
    truth = reference(x.float(), weight.float(), bias if bias is None else bias.float(), activation)
    outputs = {name: torch.full_like(truth, nan, dtype=x.dtype) for name in settings}
    tried = {name: partial(run, x, weight, bias, outputs[name]) for name, run in settings.items()}
    calls = that_fit(tried, in_threads=True)
    for name in calls:
        assert errors(outputs[name], truth)[0] < 2**-8, name
    calls["PyTorch"] = partial(reference, x, weight, bias, activation)
    times = median_times_us(calls, rounds=15)
    return dict.fromkeys(settings, "does not fit") | {n: round(us, 1) for n, us in times.items()}


def side_by_side(title: str, columns: Mapping[str, Row]) -> list[Row]:
    names = next(iter(columns.values()))
    return [{title: name} | {key: times[name] for key, times in columns.items()} for name in names]


def tile_name(tile: tuple[int, ...]) -> str:
    return "{} × {} × {}, {} warps, {} stages".format(*tile)


def row_settings(module: ModuleType) -> list[Row]:
    shapes = [(1, 2048, 4), (2, 2048, 4), (1, 4096, 4), (2, 4096, 8), (4, 2048, 8), (4, 1024, 4)]
    tiles = [(*shape, "evict_first") for shape in shapes] + [(*shape, "") for shape in shapes[:2]]
    settings = {
        f"{n} × {k:,}, {warps} warps, {eviction or 'no hint'}": partial(
            module.launch_one_row, activation=None, tile=(n, k, warps, eviction)
        )
        for n, k, warps, eviction in tiles
    }
    layers = (28672, 4096), (4096, 4096), (4096, 14336)
    times = {f"{n:,} × {k:,}": race(settings, sizes(1, n, k, bias=False)) for n, k in layers}
    return side_by_side("Block", times)


def tile_settings(module: ModuleType) -> list[Row]:
    """Small tiles where the rows are few, through descriptors unless the name says otherwise."""
    tiles = dict.fromkeys([*module.DESCRIPTOR_TILES, (128, 64, 128, 4, 4), (32, 32, 256, 4, 6)])
    settings = {
        tile_name(tile): partial(module.launch_with_descriptors, activation=None, tile=tile)
        for tile in tiles
    } | {
        f"{tile_name(tile)}, pointers": partial(
            module.launch_with_pointers, activation=None, tile=tile
        )
        for tile in ((16, 32, 256, 4, 4), (16, 16, 256, 2, 4))
    }
    layers = (16, 4096, 4096), (16, 28672, 4096), (128, 4096, 14336), (128, 28672, 4096)
    times = {"{} × {:,} × {:,}".format(*s): race(settings, sizes(*s, bias=False)) for s in layers}
    return side_by_side("Tile", times)


def epilogue_settings(module: ModuleType) -> list[Row]:
    def setting(activation: str | None, tile: tuple[int, ...], fast_tanh: bool) -> Function:
        run = module.launch_with_descriptors
        return partial(run, activation=activation, tile=tile, fast_tanh=fast_tanh)

    wide = next(iter(module.DESCRIPTOR_TILES))
    gelus = {"tanh GELU, by sigmoid": setting("gelu_tanh", wide, False)}
    gelus["tanh GELU, by tanh.approx"] = setting("gelu_tanh", wide, True)
    for tile in ((128, 256, 32, 8, 6), (128, 128, 64, 4, 5), (128, 128, 64, 8, 5)):
        gelus[f"the same on {tile_name(tile)}"] = setting("gelu_tanh", tile, True)
    plain = race({"none": setting(None, wide, True)}, sizes(4096, 4096, 4096, bias=False))
    biased = race({"bias": setting(None, wide, True)}, SQUARE)
    return [
        {"Epilogue": name, "µs": us, "PyTorch, µs": times["PyTorch"]}
        for times in (plain, biased, race(gelus, SQUARE, "gelu_tanh"))
        for name, us in times.items()
        if name != "PyTorch"
    ]


# One block's weights: query, key and value together, attention's output, gate and up, and down.
BLOCKS = {
    "Llama-3-8B": ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)),
    "SmolLM2-135M": ((960, 576), (576, 576), (3072, 576), (576, 1536)),
}


def graphed(function: Function, layers: list[tuple[torch.Tensor, ...]]) -> Callable[[], None]:
    """A CUDA graph of the layers. It must follow its inputs when they change after the capture."""
    for layer in layers:
        function(*layer)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [function(*layer) for layer in layers]
    for x, _ in layers:
        x.neg_()
    graph.replay()
    for y, (x, weight) in zip(outputs, layers, strict=True):
        assert errors(y, x.float() @ weight.float().T)[0] < 2**-7
    return graph.replay


def whole_blocks(module: ModuleType) -> list[Row]:
    """Four blocks' layers in one CUDA graph, as a model would run them. Times are for one block."""
    rows: list[Row] = []
    for model, shapes in BLOCKS.items():
        new = Inputs(model, torch.bfloat16, "cuda")
        weights = [new(*shape) for shape in 4 * shapes]
        for m in (1, 16, 128):
            layers: list[Any] = [(new(m, weight.shape[1]), weight) for weight in weights]
            graphs = {"ours": graphed(module.linear, layers), "theirs": graphed(F.linear, layers)}
            ours, theirs = (us / 4 for us in median_times_us(graphs, rounds=15).values())
            rows.append(
                {"Model": model, "Rows": m, "µs": round(ours, 1), "PyTorch, µs": round(theirs, 1)}
                | {"GB/s of weights": round(sum(w.nbytes for w in weights) / 4 / ours / 1e3)}
            )
    return rows


epilogue = Snippet(
    "linear_epilogue.py",
    role="step",
    launcher="linear",
    operation=FEW_ROWS,
    dtypes=HALVES,
    cases=[
        ORDINARY,
        Case("no bias and no activation", sizes(20, 24, 48, bias=False)),
        Case("infinities and NaN", with_specials(20), GELU),
        Case("odd sizes", sizes(17, 33, 65), awkward=True),
        Case("no rows", sizes(0, 8, 8), awkward=True),
        Case("many waves", sizes(4000, 2048, 208), GELU, BF16, gpu_only=True),
        *with_layouts(SMALL, ["bias"], x=0, weight=1, bias=2),
        *REFUSALS,
        *EPILOGUE_REFUSALS,
    ],
    timed=[FUSED, SWEEP[0]],
)
one_row = Snippet(
    "linear_one_row.py",
    role="step",
    launcher="linear",
    operation=FEW_ROWS,
    dtypes=HALVES,
    cases=[
        Case("a ragged second step", sizes(1, 7, 2064, bias=False)),
        Case("one by one", sizes(1, 1, 1, bias=False)),
        Case("two rows", sizes(2, 8, 16, bias=False), awkward=True),
        *with_layouts(sizes(1, 6, 48, bias=False), x=0, weight=1),
        *REFUSALS,
    ],
    timed=[ONE_ROW, SWEEP[0]],
)
to_copy = Snippet(
    "linear.py",
    role="copy",
    launcher="linear",
    operation=FEW_ROWS,
    cases=CASES,
    timed=[FUSED, ONE_ROW, *OTHERS, *SWEEP],
    experiments={
        "epilogues": epilogue_settings,
        "one row": row_settings,
        "tiles": tile_settings,
        "blocks": whole_blocks,
    },
)


def six_tiles(module: ModuleType) -> None:
    x, weight, y = (
        TensorDescriptor.from_tensor(torch.ones(shape), [4, 4])
        for shape in ((8, 8), (12, 8), (8, 12))
    )
    module.linear_kernel[(6,)](x, weight, torch.ones(12), y, 8, 12, 8, "gelu_tanh", 4, 4, 4)


def four_programs(module: ModuleType) -> None:
    module.one_row_kernel[(4,)](torch.ones(1, 16), torch.ones(8, 16), torch.ones(1, 8), 8, 16, 2, 8)


@triton.jit
def one_value_kernel(ptr, activate: tl.constexpr, NAME: tl.constexpr, FAST_TANH: tl.constexpr):
    tl.store(ptr, activate(tl.load(ptr), NAME, FAST_TANH))


def activation_costs(module: ModuleType) -> list[Row]:
    """The PTX of each activation on one value, less that of the load and the store."""

    def compiled_to(name: str | None, fast_tanh: bool) -> list[str]:
        with compiling_for(TARGETS["sm_90"]) as kernels:
            one_value_kernel[(1,)](torch.empty(1), module.activate, name, fast_tanh)
        return [found for found in instructions(kernels[0]) if not found.startswith("mov.")]

    bare = len(compiled_to(None, False))
    return [
        {
            "Activation": label,
            "Instructions": len(found) - bare,
            "Slow ones": ", ".join(i for i in found if i.startswith(("ex2", "div", "tanh")))
            or "none",
        }
        for label, found in {
            "ReLU": compiled_to("relu", False),
            "tanh GELU, by sigmoid": compiled_to("gelu_tanh", False),
            "tanh GELU, by tanh.approx": compiled_to("gelu_tanh", True),
            "exact GELU": compiled_to("gelu", False),
        }.items()
    ]


def chosen_tiles(module: ModuleType) -> list[Row]:
    slots = TARGETS["sm_90"].multiprocessors
    return [
        {
            "Result": f"{m:,} × {n:,}",
            "Tile": f"{tile[0]} × {tile[1]}",
            "Tiles": count,
            "Waves": waves,
        }
        for m, n in ((16, 4096), (64, 4096), (128, 4096), (128, 6144), (128, 28672), (4096, 4096))
        for tile in [module.best_tile(m, n, slots, True)]
        for count, waves in [module.tiles_and_waves(m, n, tile, slots)]
    ]


epilogue_picture = Recording("linear_epilogue.py", "tiles", "interpreted", variants(six_tiles))
row_picture = Recording("linear_one_row.py", "rows", "interpreted", variants(four_programs))
costs = Recording("linear.py", "costs", "compiled", activation_costs)
choices = Recording("linear.py", "choices", "interpreted", chosen_tiles)
