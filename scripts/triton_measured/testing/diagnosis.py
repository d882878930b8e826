"""A failure, shrunk to the smallest input that shows it, and explained."""

import contextlib
import linecache
import textwrap
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
import triton

from triton_measured.check.text import LOCAL_SITE, WIDTH
from triton_measured.testing.agreement import Failure
from triton_measured.testing.example import Example
from triton_measured.testing.judging import Refusal
from triton_measured.testing.variants import GRADIENT, LARGE, LAYOUTS, Variant
from triton_measured.trace.faults import PAGE
from triton_measured.verify.accuracy import Skipped

Attempt = Callable[[Variant], object]
MOST_SHOWN = 12  # elements of a tensor

# By the anchor of its entry among the wrong results, or else by its page.
PITFALLS = {
    "out-of-bounds": "a missing or wrong mask",
    "no-program-id": "offsets that leave out the program id",
    "floor-grid": "a grid that does not cover the output",
    "wide-row": "a kernel that is right only while the data fits in one block",
    "ignored-strides": "ignored strides. Pass them, call .contiguous(), or refuse such input",
    "expanded-gradient": "a gradient or an input whose strides are not what the kernel assumes",
    "int32-offsets": "32-bit offsets",
    "filling-the-empty-lanes": "masked elements that take part in a reduction",
    "zero-under-max": "masked elements that hold 0 under a maximum",
    "no-other": "a masked load with no other=",
    "no-maximum": "an exponential that overflows or underflows",
    "fp16-overflow": "arithmetic in fp16 that overflows",
    "fp16-accumulator": "a total that is kept in 16 bits. If that is meant, pass tolerance=",
    "tf32": "lost digits, as from tf32 in tl.dot. If that is meant, pass tolerance=",
    "naive-variance": "a difference of large numbers, or an exponential of them",
    "race": "a race between programs",
    "barrier": "a race between the threads of one program",
    "autotune-atomics": "the autotuner's trial runs, which add up in the output",
    "reference/primitives/#division-by-zero": "a division by zero",
    "kernels/into-pytorch/#autograd": "a kernel that autograd cannot see, or a wrong backward pass",
    "pitfalls/errors/": "an input that the kernel cannot take. Handle it, or raise a ValueError",
    "practice/testing/#overwrites": "a store to an input. If that is meant, pass overwrites=",
}


def shrink(
    attempt: Attempt, example: Example, variant: Variant, failure: Failure
) -> tuple[Variant, Failure]:
    """Lower one size after another, as far as the same symptom stays."""
    ladder = sorted({2**power + extra for power in range(31) for extra in (0, 1)})
    for old in example.sizes:
        for new in (n for n in ladder if n < variant.sizes.get(old, old)):
            smaller = replace(variant, sizes={**variant.sizes, old: new})
            try:
                attempt(smaller)
            except (Refusal, Skipped):
                continue
            except Failure as other:
                if other.symptom == failure.symptom:
                    variant, failure = smaller, other
                    break
    return variant, failure


def likely_pitfall(attempt: Attempt, example: Example, variant: Variant, failure: Failure) -> str:
    """A key of PITFALLS, or none. What was changed to bring the failure out says the most."""
    dtypes = {x.dtype for x in example.given.values()}
    by_symptom = {
        "stray": "out-of-bounds",
        "crash": "pitfalls/errors/",
        "overwrote": "practice/testing/#overwrites",
        "no gradient": "kernels/into-pytorch/#autograd",
        "tuning": "autotune-atomics",
        "shape": "",
    }
    overflow = "fp16-overflow" if torch.float16 in dtypes else "no-maximum"
    by_change = dict.fromkeys(LAYOUTS, "ignored-strides") | {
        "all negative": "zero-under-max",
        LARGE: overflow,
        "far from zero": "naive-variance",
        "all zero": "reference/primitives/#division-by-zero",
    }
    if failure.symptom in by_symptom:
        return by_symptom[failure.symptom]
    if variant.tensor == GRADIENT:
        return "expanded-gradient"
    if failure.fault and variant.change not in LAYOUTS:
        return failure.fault.page.partition("#")[2]
    if variant.change:
        return by_change[variant.change]

    sizes = {old: variant.sizes.get(old, old) for old in example.sizes}
    whole = {old: triton.next_power_of_2(new) for old, new in sizes.items()}
    with contextlib.suppress(Failure, Refusal, Skipped):
        attempt(Variant(sizes={old: new for old, new in whole.items() if new != old}))
        if whole != sizes:
            return "filling-the-empty-lanes"
    if failure.symptom == "digits":
        return "fp16-accumulator" if dtypes & {torch.float16, torch.bfloat16} else "tf32"
    if failure.symptom == "not finite":
        return "floor-grid"
    if any(new > old for old, new in sizes.items()):
        return "wide-row"
    return "kernels/into-pytorch/#autograd" if "gradient" in str(failure) else ""


def explain(example: Example, variant: Variant, failure: Failure, pitfall: str) -> str:
    details = _wrapped(f"{failure}.") if str(failure) else []
    if fault := failure.fault:
        code = linecache.getline(fault.file, fault.line).strip()
        file = Path(fault.file)
        place = [] if file.stem.isdigit() else [f"{file.name}:{fault.line}"]  # a notebook's cell
        details += [*place, f"| {code}", *_wrapped(fault.message)]
    tensors = [_shown(name, x) for name, x in variant.build(example, on_cpu=True).items()]
    sections = {"Smallest failing input": tensors, "On that input": details}
    if pitfall:
        link = LOCAL_SITE + (pitfall if "/" in pitfall else f"{PAGE}#{pitfall}")
        sections["Likely pitfall"] = [*_wrapped(PITFALLS.get(pitfall, pitfall)), link]
    return "\n".join(
        f"{title}:\n" + textwrap.indent("\n".join(lines), "    ")
        for title, lines in sections.items()
    )


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH - 4, break_long_words=False, break_on_hyphens=False)


def _shown(name: str, x: torch.Tensor) -> str:
    strides = "" if x.is_contiguous() else f", strides {list(x.stride())}"
    start = ", one element past an aligned address" * (x.storage_offset() % 16 == 1)
    line = f"{name}: {str(x.dtype).removeprefix('torch.')}, shape {list(x.shape)}{strides}{start}"
    if x.numel() > MOST_SHOWN:
        return line
    style = ".6g" if x.is_floating_point() else ""
    values = ", ".join(f"{value:{style}}" for value in x.flatten().tolist())
    return "\n    ".join([line, *_wrapped(values)])
