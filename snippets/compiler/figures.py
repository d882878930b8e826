"""What the pages show of these snippets and that needs no GPU."""

import inspect
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from triton_measured.spec import TARGETS, Recording, compiler_output, compiling_for

# What the compiler makes of these files. None of it needs a GPU.


def build(launch, target="sm_90"):
    with compiling_for(TARGETS[target], enforce_limits=False) as kernels:
        launch()
    return kernels[-1]


def build_add(kernel, target="sm_90", x=None, n=4096, alpha=2.0, **options):
    y = torch.empty(4096)
    x = y if x is None else x
    return build(lambda: kernel[(1,)](x, y, y, n, alpha, **{"BLOCK": 512} | options), target)


def build_softmax(module, target="sm_90", n_cols=496, num_warps=4):
    return build(lambda: module.softmax(torch.empty(4, n_cols), num_warps), target)


def build_product(module, target="sm_90", num_stages=3):
    a = torch.empty(16, dtype=torch.float16)
    options = {"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 64, "num_stages": num_stages}
    launch = module.product_kernel.fn[(1,)]
    return build(lambda: launch(a, a, a, 4096, 4096, 4096, **options), target)


def listings(kernel):
    """Each line as "number|text", which keeps the record compact."""
    return {
        "kernel": kernel.name,
        "target": "sm_90",
        "stages": {
            name.upper(): [f"{n or ''}|{text}" for n, text in compiler_output.stage(kernel, name)]
            for name in ("ttir", "ttgir", "ptx")
        },
    }


def on_every_target(build_for):
    rows = []
    for name, target in TARGETS.items():
        used = compiler_output.resources(build_for(name))
        rows.append(
            {
                "Target": name,
                "Card": target.card,
                "Registers a thread": used.registers,
                "Spilled bytes a thread": used.spilled_bytes,
                "Shared bytes": used.shared_bytes,
                "Shared limit": target.shared_bytes,
            }
        )
    return rows


def recompiles(module):
    """One process makes these launches in order. Each differs from the first in one way."""
    changes: dict[str, dict[str, Any]] = {
        "The first launch": {},
        "Other tensors": {"x": torch.empty(8192)},
        "alpha = 0.5": {"alpha": 0.5},
        "n = 1,008": {"n": 1008},
        "n = 1,000": {"n": 1000},
        "n = 1,001": {"n": 1001},
        "n = 1": {"n": 1},
        "n = 2³¹": {"n": 2**31},
        "alpha = 2": {"alpha": 2},
        "x in fp16": {"x": torch.empty(4096, dtype=torch.float16)},
        "x[4:]": {"x": torch.empty(4100)[4:]},
        "x[1:]": {"x": torch.empty(4097)[1:]},
        "BLOCK = 256": {"BLOCK": 256},
        "num_warps = 8": {"num_warps": 8},
        "num_stages = 2": {"num_stages": 2},
    }
    seen: list[Any] = []
    rows = []
    for change, options in changes.items():
        kernel = build_add(module.add_kernel, **options)
        is_new = not any(kernel is earlier for earlier in seen)
        seen.append(kernel)
        rows.append(
            {
                "Launch": change,
                "Outcome": "compiles" if is_new else "reuses",
                "What the compiler is told": told(kernel, options),
            }
        )
    return rows


def told(kernel, changed):
    """How the one changed argument appears in the compiled kernel's signature."""
    if not changed:
        return ""
    ((name, value),) = changed.items()
    types = kernel.src.signature
    name = "x_ptr" if name == "x" else name
    if types.get(name, "constexpr") == "constexpr":
        return f"the value {value}"
    is_multiple = kernel.src.attrs.get((list(types).index(name),))
    return types[name] + (", a multiple of 16" if is_multiple else "")


def load_widths(module):
    unspecialized = triton.jit(module.add_kernel.fn, do_not_specialize=["n"])
    kernels = {
        "n = 4,096": build_add(module.add_kernel),
        "n = 4,095": build_add(module.add_kernel, n=4095),
        "n = 4,088": build_add(module.add_kernel, n=4088),
        "x[1:]": build_add(module.add_kernel, x=torch.empty(4097)[1:]),
        "n not specialized": build_add(unspecialized),
    }
    return [
        {
            "Launch": launch,
            "Loads a thread": len(loads),
            "Load of x": loads[0].instruction,
            "Bytes": loads[0].width,
        }
        for launch, kernel in kernels.items()
        for loads in [compiler_output.global_loads(kernel)]
    ]


def thread_maps(module):
    layouts = {
        warps: compiler_output.load_layout(build_add(module.add_kernel, BLOCK=256, num_warps=warps))
        for warps in (1, 2, 4, 8, 16)
    }
    return [
        {
            "warps": warps,
            "layout": ", ".join(f"{name} = {sizes}" for name, sizes in layout.items()),
            "owners": [
                " ".join(map(str, threads))
                for threads in compiler_output.element_owners(layout, 256)
            ],
        }
        for warps, layout in layouts.items()
    ]


def pipelining(module):
    return [
        {
            "Stages": stages,
            "Load instruction": compiler_output.global_loads(kernel)[0].instruction,
            "Shared bytes": kernel.metadata.shared,
        }
        for stages in (1, 2, 3, 4)
        for kernel in [build_product(module, num_stages=stages)]
    ]


def dot_instructions(module):
    prefixes = ("mma.", "wgmma.mma", "tcgen05.mma", "v_mfma")
    return [
        {
            "Target": name,
            "Card": target.card,
            "tl.dot becomes": next(i for i in instructions if i.startswith(prefixes)),
        }
        for name, target in TARGETS.items()
        for instructions in [compiler_output.instructions(build_product(module, name))]
    ]


def autotuner_trials(module):
    """What the real autotuner launches, given a clock on which every trial ties."""
    tuner = module.product_kernel
    tuner.do_bench = lambda trial, quantiles: trial() or [1.0]
    a = torch.empty(64, 64, dtype=torch.float16)
    with compiling_for(TARGETS["sm_90"]) as kernels:
        module.product(a, a)
    tried = {kernel.hash for kernel in kernels}
    return [{"Configurations": "listed", "Count": len(module.CONFIGS)},
            {"Configurations": "tried", "Count": len(tried)}]  # fmt: skip


def shuffles(module):
    return [
        {"Way": way, "Shuffles": sum(name.startswith("shfl.") for name in instructions)}
        for way in module.KERNELS
        for kernel in [build(partial(module.swap, torch.empty(302), way))]
        for instructions in [compiler_output.instructions(kernel)]
    ]


add_listings = Recording(
    "add_scaled.py", "stages", "compiled", lambda module: listings(build_add(module.add_kernel))
)
add_targets = Recording(
    "add_scaled.py",
    "targets",
    "compiled",
    lambda module: on_every_target(partial(build_add, module.add_kernel)),
)
add_recompiles = Recording("add_scaled.py", "recompiles", "compiled", recompiles, ("3.6", "3.9"))
add_loads = Recording("add_scaled.py", "loads", "compiled", load_widths)
add_threads = Recording("add_scaled.py", "threads", "compiled", thread_maps)
softmax_listings = Recording(
    "softmax_warps.py", "stages", "compiled", lambda module: listings(build_softmax(module))
)
softmax_targets = Recording(
    "softmax_warps.py",
    "targets",
    "compiled",
    lambda module: on_every_target(partial(build_softmax, module)),
)
softmax_crowded = Recording(
    "softmax_warps.py",
    "crowded",
    "compiled",
    lambda module: on_every_target(partial(build_softmax, module, n_cols=16384, num_warps=2)),
)
product_targets = Recording(
    "tuned_product.py",
    "targets",
    "compiled",
    lambda module: on_every_target(partial(build_product, module)),
)
product_pipelining = Recording("tuned_product.py", "pipelining", "compiled", pipelining)
product_dots = Recording("tuned_product.py", "dots", "compiled", dot_instructions)
product_trials = Recording("tuned_product.py", "trials", "compiled", autotuner_trials)
swap_shuffles = Recording("swap_neighbours.py", "shuffles", "compiled", shuffles)


# The same questions, put to each version of Triton.


@triton.jit
def probe_kernel(ptr, FEATURE: tl.constexpr, K: tl.constexpr = 16):
    offsets = tl.arange(0, 16)
    if FEATURE == "block pointer":
        tl.store(ptr + offsets, tl.load(tl.make_block_ptr(ptr, [16], [1], [0], [16], [0])))
    elif FEATURE == "descriptor":
        tl.store(ptr + offsets, tl.make_tensor_descriptor(ptr, [16], [1], [16]).load([0]))
    elif FEATURE == "cat":
        tl.store(ptr + tl.arange(0, 32), tl.cat(offsets, offsets))
    elif FEATURE == "dot":
        a = tl.load(ptr + offsets[:, None] * K + tl.arange(0, K))
        tl.store(ptr + offsets[:, None] * 16 + offsets, tl.dot(a, tl.trans(a)))
    else:
        tile = ptr + offsets[:, None] * 16 + offsets
        tl.store(tile, tl.softmax(tl.load(tile), dim=1))


def verdict(attempt):
    try:
        attempt()
    except triton.CompilationError:
        return "refused"
    return "compiles"


def language_features(module):
    def probe(feature, dtype=torch.float32, **options):
        launch = partial(probe_kernel[(1,)], torch.empty(256, dtype=dtype), feature, **options)
        return verdict(partial(build, launch))

    def tuner_with_a_typo():
        try:
            triton.autotune([], key=["m"])(module.add_kernel)
        except ValueError:
            return "refused"
        return "ignored"

    nvidia, amd = (build_add(module.add_kernel, name).metadata for name in ("sm_90", "gfx942"))
    parameters = [name for name in inspect.signature(tl.load).parameters if name[0] != "_"]
    return {
        "tl.make_block_ptr": probe("block pointer"),
        "tl.make_tensor_descriptor": probe("descriptor"),
        "Parameters of tl.load": ", ".join(parameters),
        "tl.cat, keeping the order": probe("cat"),
        "tl.squeeze and tl.unsqueeze": "present"
        if {"squeeze", "unsqueeze"} <= {*dir(tl)}
        else "absent",
        "An fp32 dot with K = 8": probe("dot", K=8),
        "An fp16 dot with K = 8": probe("dot", torch.float16, K=8),
        "An fp16 dot with K = 16": probe("dot", torch.float16),
        "A block of 1,000": verdict(lambda: build_add(module.add_kernel, BLOCK=1000)),
        "A misspelt autotune key": tuner_with_a_typo(),
        "Default num_warps": str(nvidia.num_warps),
        "Default num_stages": f"{nvidia.num_stages} on NVIDIA, {amd.num_stages} on AMD",
        "Back ends": ", ".join(sorted(triton.backends.backends)),
    }


def softmax_of_a_square(module):
    tile = torch.arange(256.0).view(16, 16) / 16
    expected = tile.softmax(1)
    probe_kernel[(1,)](tile, "softmax")
    return {"tl.softmax(x, dim=1), 16 × 16": "right" if tile.allclose(expected) else "wrong"}


features = Recording("add_scaled.py", "features", "compiled", language_features, ("3.6", "3.9"))
answers = Recording("add_scaled.py", "answers", "interpreted", softmax_of_a_square, ("3.6", "3.9"))
