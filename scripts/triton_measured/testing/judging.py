"""Running the function on one input, and holding its results against the reference's."""

import contextlib
import sys
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import torch
import triton
from torch import Tensor
from torch.utils import _pytree as pytree

from triton_measured.check.command import is_allowed
from triton_measured.check.findings import Finding, Place
from triton_measured.inputs import Inputs
from triton_measured.testing.agreement import (
    Failure,
    compare_floats,
    compare_integers,
    limits,
    nudge,
)
from triton_measured.testing.example import Example, Tensors
from triton_measured.testing.variants import EXAMPLE, GRADIENT, Variant, laid_out
from triton_measured.trace.as_compiled import as_compiled
from triton_measured.trace.faults import faults, unwritten
from triton_measured.trace.tracer import Launch, trace
from triton_measured.verify.accuracy import Mismatch, Skipped
from triton_measured.verify.guards import guarded_allocations
from triton_measured.verify.launches import rules_itself_out
from triton_measured.verify.trial import identical
from triton_measured.vocabulary import Function

NUDGES = 3


class Refusal(Exception):
    """The function turned the input down."""


@dataclass
class Judge:
    function: Function
    reference: Function
    example: Example
    changed: Collection[str]  # the tensors that the function may write to
    tolerance: float
    off_by: int
    is_traced: bool
    precision: torch.dtype | None = torch.float64  # the most that the reference can run in
    _scales: dict[str, float] = field(default_factory=dict)  # of the example's finite results

    def attempt(self, variant: Variant) -> Tensors:
        """The function's results. Raises Failure, Refusal or Skipped."""
        is_example = variant == EXAMPLE
        with _skipping(not is_example):
            self._require_valid(variant)
        tensors, upstream = variant.build(self.example), dict[str, Tensor]()
        launches: list[Launch] = []
        try:
            with self._watching() as launches:
                results = self._run(self.function, tensors, upstream, variant, is_ours=True)
        except (Failure, Skipped):
            raise
        except Exception as error:
            _require_no_fault(launches)
            if isinstance(error, Mismatch):
                raise Failure("stray", str(error)) from None
            if is_example:
                raise
            reason = f"{type(error).__name__}: {error}".strip().rstrip(":.")
            raise Refusal(reason) if _is_refusal(error) else Failure("crash", reason) from error
        if any(a.source == "integer" and a.stray.any() for x in launches for a in x.accesses):
            self.is_traced = False  # The tracer leaves out what it reaches by a table of pointers.
            return self.attempt(variant)
        _require_no_fault(launches)

        fresh = variant.build(self.example)
        drawn = {name: _upstream(name, gradient, variant) for name, gradient in upstream.items()}
        for name, tensor in (tensors | upstream).items():
            label = GRADIENT if name in upstream else name
            if label not in self.changed and not identical(tensor, (fresh | drawn)[name]):
                raise Failure("overwrote", f"it overwrote {label}")
        try:
            self._compare(results, fresh, drawn, variant)
        except Failure as failure:
            if failure.symptom == "not finite":
                failure.fault = next(unwritten(launches), None)
            raise
        return results

    def _require_valid(self, variant: Variant) -> None:
        """Before the function sees an input, the reference must take it."""
        for old, new in variant.sizes.items():
            if not self.example.may_resize(old, new):
                raise Skipped("an integer among the arguments may depend on that size")
            if new < old and self.example.may_resize(old, 2 * old):
                # A size that is tied to another could shrink to 1 unnoticed, by broadcasting.
                self._expected(Variant(sizes={old: 2 * old}).build(self.example), {}, variant)
        self._expected(variant.build(self.example), {}, variant)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[list[Launch]]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(guarded_allocations())
            stack.enter_context(warnings.catch_warnings(action="ignore", category=RuntimeWarning))
            if triton.knobs.runtime.interpret and not _is_under_check():
                stack.enter_context(as_compiled())
            yield stack.enter_context(trace()) if self.is_traced and not _is_under_check() else []

    @torch.enable_grad()
    def _run(
        self,
        function: Function,
        tensors: Tensors,
        upstream: Tensors,
        variant: Variant,
        is_ours: bool,
    ) -> Tensors:
        """Outputs, changed tensors and gradients. Our function's run fills in `upstream`."""
        needy = [name for name, given in self.example.given.items() if given.requires_grad]
        leaves = {name: tensors[name].detach().requires_grad_() for name in needy}
        # PyTorch lets nothing write to a leaf.
        passed = tensors | {n: x.clone() if n in self.changed else x for n, x in leaves.items()}
        inputs, keywords = self.example.arguments(passed)
        outputs = _named(function(*inputs, **keywords))
        changed = {name: x for name, x in passed.items() if name in self.changed}
        results = outputs | changed
        if not outputs and len(changed) == 1:  # The reference may return what this one stores.
            results["the output"] = outputs["the output"] = next(iter(changed.values()))

        if is_ours and leaves and not variant.has_ties:
            upstream |= {n: _upstream(n, x, variant) for n, x in outputs.items() if x.requires_grad}
            if not upstream:
                raise Failure("no gradient", f"{needy[0]} needs a gradient, and no output has one")
        ends = [n for n in upstream if n in outputs and outputs[n].requires_grad]
        if ends and all(outputs[name].shape == upstream[name].shape for name in ends):
            gradients = torch.autograd.grad(
                [outputs[name] for name in ends],
                list(leaves.values()),
                [upstream[name].to(outputs[name].dtype) for name in ends],
                materialize_grads=True,
            )
            results |= {f"the gradient of {n}": x for n, x in zip(leaves, gradients, strict=True)}
        return {name: result.detach() for name, result in results.items()}

    def _expected(
        self,
        tensors: Tensors,
        upstream: Tensors,
        variant: Variant,
        dtype: torch.dtype | None = None,
    ) -> Tensors:
        """The reference's results, on copies. A tensor that it leaves alone is no result."""
        copies = {
            name: x.to(dtype if dtype and x.is_floating_point() else x.dtype, copy=True)
            for name, x in tensors.items()
        }
        results = self._run(self.reference, copies, upstream, variant, is_ours=False)
        for name in tensors.keys() & results.keys():
            is_same = identical(results[name].to(tensors[name].dtype), tensors[name])
            if is_same and not results[name]._version:
                del results[name]
        return results

    def _truth(self, tensors: Tensors, upstream: Tensors, variant: Variant) -> Tensors:
        try:
            return self._expected(tensors, upstream, variant, self.precision)
        except Exception:  # It may hold weights of its own, or call what has no float64.
            if variant != EXAMPLE or self.precision is None:
                raise
        self.precision = None
        return self._truth(tensors, upstream, variant)

    def _compare(
        self, results: Tensors, tensors: Tensors, upstream: Tensors, variant: Variant
    ) -> None:
        is_example = variant == EXAMPLE
        with _skipping(not is_example):
            pytorch = self._expected(tensors, upstream, variant)
            truth = self._truth(tensors, upstream, variant)
        if not truth:
            raise ValueError("the reference returns nothing, and changes nothing in overwrites=")
        if missing := [name for name in truth if name not in results]:
            gives = ", ".join(results) or "nothing"
            raise Failure("shape", f"it gives {gives}, where the reference gives {missing[0]}")
        floats = {name: x.double() for name, x in truth.items() if x.is_floating_point()}
        finite = [n for n, x in floats.items() if (x + pytorch[n].double()).isfinite().all()]
        if is_example:
            self._scales = {n: float(floats[n].square().mean().sqrt().nan_to_num()) for n in finite}
        elif self._scales.keys() & floats.keys() - set(finite):
            raise Skipped("the reference gives NaN or infinity")

        nudged = list(self._nudged(tensors, upstream, variant)) if floats else []
        for name in truth:
            result, theirs = results[name].to(truth[name].device), pytorch[name]
            if (result.shape, result.dtype) != (theirs.shape, theirs.dtype):
                found, wanted = (f"{list(x.shape)} of {x.dtype}" for x in (result, theirs))
                raise Failure("shape", f"{name} is {found}, where the reference gives {wanted}")
            if name in floats:
                moved, usual = [x[name] for x in nudged if name in x], self._scales.get(name, 0.0)
                scale, rounding = limits(variant, result.dtype, truth[name], moved, usual)
                compare_floats(name, result, theirs, truth[name], scale, rounding + self.tolerance)
            elif not variant.has_ties:
                compare_integers(name, result, theirs, truth[name], self.off_by)

    def _nudged(self, tensors: Tensors, upstream: Tensors, variant: Variant) -> Iterator[Tensors]:
        for seed in range(NUDGES):
            near_tensors, near_upstream = (
                {
                    name: nudge(x, f"{name}{seed}", variant, self.precision)
                    for name, x in part.items()
                }
                for part in (tensors, upstream)
            )
            with contextlib.suppress(Exception):  # The reference may demand exact inputs.
                yield self._expected(near_tensors, near_upstream, variant, self.precision)


def _is_under_check() -> bool:
    """`triton-measured check` traces each launch itself, and traces do not nest."""
    return "triton_measured.check.script" in sys.modules


def _named(returned: object) -> Tensors:
    """The outputs, by key in a dictionary and otherwise by position. Those that are None go."""
    paths, _ = pytree.tree_flatten_with_path(returned)
    outputs = {}
    for position, (path, output) in enumerate(paths):
        name = f"output {position}" if len(paths) > 1 else "the output"
        if any(isinstance(key, pytree.MappingKey) for key in path):
            name = f"output{pytree.keystr(path)}"
        if output is not None:
            x = torch.as_tensor(output)
            outputs[name] = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
    return outputs


def _upstream(name: str, output: Tensor, variant: Variant) -> Tensor:
    drawn = Inputs(name, torch.float32, "cpu")(*output.shape).to(output.dtype)
    return laid_out(drawn, output.device, variant.change * (variant.tensor == GRADIENT), drawn)


def _require_no_fault(launches: list[Launch]) -> None:
    for fault in faults(launches, outputs=()):
        if not is_allowed(Finding("fault", fault.kind, Place(fault.file, fault.line), "", "")):
            raise Failure(fault.kind, "", fault)


def _is_refusal(error: Exception) -> bool:
    """An error from the launcher or from an assertion in the kernel, but not Triton's or CUDA's."""
    if isinstance(error, triton.TritonError):
        return rules_itself_out(error)
    is_plain = isinstance(error, ValueError | TypeError | AssertionError | RuntimeError)
    return is_plain and not any(word in str(error) for word in ("CUDA error", "Triton Error"))


@contextlib.contextmanager
def _skipping(is_derived: bool) -> Iterator[None]:
    """An input that we made up, and that the reference does not take, proves nothing."""
    try:
        yield
    except Exception as error:
        if isinstance(error, Skipped) or not is_derived:
            raise
        raise Skipped("the reference does not take such an input") from error
