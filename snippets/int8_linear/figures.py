"""What the pages show of these snippets and that needs no GPU."""

import re
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from triton_measured.spec import (
    TARGETS,
    Inputs,
    Recording,
    Row,
    UnfilledInputs,
    compiling_for,
    instructions,
    resources,
    variants,
)

from .spec import in_mxfp4, sized


def six_tiles(module: ModuleType) -> None:
    x, w = (torch.ones(rows, 8, dtype=torch.int8) for rows in (8, 12))
    module.product_kernel[(6,)](
        x, w, torch.ones(8), torch.ones(12), torch.empty(8, 12), 8, 12, 8, BLOCK=4
    )


picture = Recording("int8_simple.py", "steps", "interpreted", variants(six_tiles))


def rounded(module: ModuleType, x: Tensor, size: int) -> Tensor:
    """x after quantizing and dequantizing, with a scale for each `size` consecutive values."""
    codes, scales = module.quantize(x.reshape(-1, size).float())
    return (codes.to(x.dtype) * scales[:, None]).view_as(x)


def outliers(module: ModuleType) -> list[Row]:
    """The error of the ordinary values, which the error of the whole tensor would hide."""
    normal = torch.randn(64, 4096, generator=torch.Generator().manual_seed(0))
    samples = {name: torch.ones_like(normal) for name in ("None", "One row, × 100")}
    samples["One row, × 100"][0] = 100
    for factor in (10, 100, 1000):
        samples[f"Four columns, × {factor:,}"] = torch.ones_like(normal)
        samples[f"Four columns, × {factor:,}"][:, ::1024] = factor

    def in_fp8(x: Tensor) -> Tensor:
        scales = x.abs().amax(1, keepdim=True) / 448
        return (x / scales).to(torch.float8_e4m3fn).float() * scales

    sizes = {
        "Tensor, %": normal.numel(),
        "Row, %": 4096,
        "Block of 128, %": 128,
        "Block of 32, %": 32,
    }
    ways: dict[str, Callable[[Tensor], Tensor]] = {
        name: partial(rounded, module, size=size) for name, size in sizes.items()
    }
    ways["fp8 by row, %"] = in_fp8

    def lost(way: Callable[[Tensor], Tensor], factors: Tensor) -> float:
        found, ordinary = way(normal * factors), factors == 1
        return round(100 * float((found - normal)[ordinary].norm() / normal[ordinary].norm()), 1)

    return [
        {"Outliers": name} | {column: lost(way, factors) for column, way in ways.items()}
        for name, factors in samples.items()
    ]


outlier_error = Recording("int8_linear.py", "outliers", "interpreted", outliers)

CHECKPOINT = "openai-community/gpt2"
CALIBRATION = (
    "The orchard lies on a slope above the river, and the frost reaches its lowest trees first. "
    "In April the farmer listens to the forecast every evening. If the night will be clear, she "
    "lights small fires between the rows, and walks among them until dawn with a thermometer."
)
PASSAGE = (
    "The town library closed for repairs in the spring, and its books were moved to an empty "
    "railway station. Nobody expected many readers to follow them. But the station had tall "
    "windows and long wooden benches, and it stood beside the market, so people came in with "
    "their shopping and stayed for an hour. The librarian kept the atlases in the ticket office. "
    "Children did their homework on the platform when the weather was warm. By the time the old "
    "building had a new roof, twice as many people held a card, and none of them wanted to go "
    "back. The council argued about it for most of the winter, and in the end it sold the old "
    "building to a dentist."
)


def on_gpt2(module: ModuleType) -> list[Row]:
    """Every linear layer in a real model's blocks. In float64, so that any CPU rounds alike."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    encode = partial(AutoTokenizer.from_pretrained(CHECKPOINT), return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(CHECKPOINT).double().requires_grad_(False)
    layers = [m for m in model.transformer.h.modules() if type(m).__name__ == "Conv1D"]
    peaks: dict[Any, Tensor] = {}

    def predict(text: str, product: Callable[[Any, Tensor], Tensor]) -> Tensor:
        for layer in layers:
            layer.forward = lambda x, layer=layer: product(layer, x) + layer.bias
        return model(encode(text).input_ids).logits[0].log_softmax(1)

    def exact(layer: Any, x: Tensor) -> Tensor:
        peaks.setdefault(layer, x[0].abs().amax(0))
        return x @ layer.weight  # GPT-2 stores its weights as [K, N]

    def in_int8(size: Callable[[Tensor], int], smooth: bool, layer: Any, x: Tensor) -> Tensor:
        weight = layer.weight.T
        if smooth:
            factors = (peaks[layer] / weight.abs().amax(0)).sqrt()
            x, weight = x / factors, weight * factors
        return rounded(module, x, size(x)) @ rounded(module, weight, weight.shape[1]).T

    predict(CALIBRATION, exact)
    truth = predict(PASSAGE, exact)
    best = truth.argmax(1)
    ways = {
        "Tensor": partial(in_int8, Tensor.numel, False),
        "Row": partial(in_int8, lambda x: x.shape[-1], False),
        "Block of 128": partial(in_int8, lambda x: 128, False),
        "Row, after smoothing": partial(in_int8, lambda x: x.shape[-1], True),
    }
    found = {name: predict(PASSAGE, way) for name, way in ways.items()}
    return [
        {
            "A scale of x for each": name,
            "KL divergence": round(float((truth.exp() * (truth - logs)).sum(1).mean()), 3),
            "Same best token, %": round(100 * int((logs.argmax(1) == best).sum()) / len(best)),
        }
        for name, logs in found.items()
    ]


gpt2_error = Recording("int8_linear.py", "gpt2", "interpreted", on_gpt2, slow=True)


def large_tile(module: ModuleType) -> list[Row]:
    """`wait_group N` waits until at most N of a warpgroup's products are still running."""
    with compiling_for(TARGETS["sm_90"]) as kernels:
        module.int8_linear(*sized(4096, 4096, 128)(UnfilledInputs("tile", torch.bfloat16, "cpu")))
    waits = re.findall(r"wgmma\.wait_group\S* (\d+)", kernels[1].asm["ptx"])
    return [
        {
            "Products left running": max(map(int, waits)),
            "Registers": resources(kernels[1]).registers,
            "Shared KiB": resources(kernels[1]).shared_bytes // 1024,
        }
    ]


tile_table = Recording("int8_linear.py", "tile", "compiled", large_tile, triton=("3.6", "3.9"))

PRODUCT = re.compile(r"mma\.sync|wgmma\.mma_async|tcgen05\.mma")


def scaled_products(module: ModuleType) -> list[Row]:
    """The tensor-core instruction that `tl.dot_scaled` becomes on each card."""
    rows: list[Row] = []
    for name in ("sm_80", "sm_90", "sm_100"):
        with compiling_for(TARGETS[name]) as kernels:
            module.mxfp4_matmul(*in_mxfp4(256, 384, 512)(Inputs("mx", torch.float32, "cpu")))
        (found,) = filter(PRODUCT.match, set(instructions(kernels[0])))
        rows.append({"Card": TARGETS[name].card, "Instruction": found})
    return rows


scaled_table = Recording("mxfp4_matmul.py", "instructions", "compiled", scaled_products)
