"""Running the function on one input, and holding its results against the reference's."""

import contextlib
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import torch
import triton
from torch import Tensor
from torch.utils import _pytree as pytree

from triton_measured.inputs import Inputs
from triton_measured.testing.example import Example, Tensors
from triton_measured.testing.variants import GRADIENT, LARGE, VALUES, Variant, laid_out
from triton_measured.trace.as_compiled import as_compiled
from triton_measured.trace.faults import Fault, faults
from triton_measured.trace.tracer import Launch, trace
from triton_measured.verify import accuracy
from triton_measured.verify.accuracy import Mismatch, Skipped
from triton_measured.verify.guards import guarded_allocations
from triton_measured.verify.launches import rules_itself_out
from triton_measured.verify.trial import identical
from triton_measured.vocabulary import Function

FP32_STEP = torch.finfo(torch.float32).eps
NUDGES = 3
# Derived inputs are there to find faults, not lost digits, so they get higher floors.
DERIVED_ROUNDINGS, DERIVED_FLOOR, AWKWARD_VALUES_FLOOR = 4, 1e-4, 3e-3


class Refusal(Exception):
    """The function turned the input down."""


class Failure(Exception):
    """`symptom` sorts failures, so that shrinking keeps to one."""

    def __init__(self, symptom: str, message: str, fault: Fault | None = None) -> None:
        super().__init__(message)
        self.symptom, self.fault = symptom, fault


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
        is_example = variant == Variant()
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
            if failure.symptom != "shape":
                failure.fault = next(iter(faults(launches)), None)  # an output with holes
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
            if triton.knobs.runtime.interpret:
                stack.enter_context(as_compiled())
            yield stack.enter_context(trace()) if self.is_traced else []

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
        returned = pytree.tree_leaves(function(*inputs, **keywords))
        outputs = {
            f"output {i}" if len(returned) > 1 else "the output": torch.as_tensor(output)
            for i, output in enumerate(returned)
            if output is not None
        }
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
        versions = {name: x._version for name, x in copies.items()}
        results = self._run(self.reference, copies, upstream, variant, is_ours=False)
        return {name: x for name, x in results.items() if x._version != versions.get(name)}

    def _truth(self, tensors: Tensors, upstream: Tensors, variant: Variant) -> Tensors:
        try:
            return self._expected(tensors, upstream, variant, self.precision)
        except Exception:  # It may hold weights of its own, or call what has no float64.
            if variant != Variant() or self.precision is None:
                raise
        self.precision = None
        return self._truth(tensors, upstream, variant)

    def _compare(
        self, results: Tensors, tensors: Tensors, upstream: Tensors, variant: Variant
    ) -> None:
        is_example = variant == Variant()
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

        nudged: list[Tensors] = []
        for name in truth:
            result, theirs = results[name].to(truth[name].device), pytorch[name]
            if (result.shape, result.dtype) != (theirs.shape, theirs.dtype):
                found, wanted = (f"{list(x.shape)} of {x.dtype}" for x in (result, theirs))
                raise Failure("shape", f"{name} is {found}, where the reference gives {wanted}")
            if name in floats:
                nudged = nudged or list(self._nudged(tensors, upstream, variant))
                moved = [other[name] for other in nudged]
                self._compare_floats(name, result, theirs, truth[name], moved, variant)
            elif not variant.has_ties:
                self._compare_integers(name, result, theirs, truth[name])

    def _nudged(self, tensors: Tensors, upstream: Tensors, variant: Variant) -> Iterator[Tensors]:
        """The truth, for inputs that are one rounding away. No kernel can tell those apart."""

        def nudge(name: str, x: Tensor, seed: int) -> Tensor:
            if not x.is_floating_point() or x.itemsize == 1:
                return x
            step = FP32_STEP if variant == Variant() else torch.finfo(x.dtype).eps / 2
            signs = Inputs(f"{name}{seed}", torch.float32, "cpu")(*x.shape).sign().to(x.device)
            return (x.double() * (1 + step * signs.double())).to(self.precision or x.dtype)

        for seed in range(NUDGES):
            near = [{n: nudge(n, x, seed) for n, x in part.items()} for part in (tensors, upstream)]
            with _skipping(variant != Variant()):
                yield self._expected(near[0], near[1], variant, self.precision)

    def _compare_floats(
        self,
        name: str,
        result: Tensor,
        pytorch: Tensor,
        truth: Tensor,
        nudged: list[Tensor],
        variant: Variant,
    ) -> None:
        rounding, scale = torch.finfo(result.dtype).eps / 2, 0.0
        if variant != Variant():
            floor = AWKWARD_VALUES_FLOOR if variant.change in VALUES else DERIVED_FLOOR
            rounding = DERIVED_ROUNDINGS * rounding + floor
            # Where its terms cancel, a result is judged by the size that it has for the example.
            scale = self._scales.get(name, 0.0) * (100 if variant.change == LARGE else 1)
        rounding += torch.finfo(truth.dtype).eps + self.tolerance
        truth = truth.double()
        nudged = [x.where(x.double().isfinite(), truth) for x in nudged if x.shape == truth.shape]
        moves = (max(accuracy.errors(x, truth, scale)) for x in nudged)
        rounding += accuracy.SLACK * max(moves, default=0.0)
        if result.itemsize == 1:  # fp8 has few operations of its own
            result, pytorch = result.float(), pytorch.float()
        try:
            accuracy.compare(name, result, pytorch, truth, scale, rounding)
        except Mismatch as mismatch:
            message, error = str(mismatch), max(accuracy.errors(result, truth, scale))
            symptom = "digits" if error < 0.01 else "off"
            if "NaN" in message:
                symptom, message = "not finite", f"{name} is unwritten, or wrongly NaN or infinite"
            raise Failure(symptom, message + _worst(result, truth)) from None

    def _compare_integers(self, name: str, result: Tensor, pytorch: Tensor, truth: Tensor) -> None:
        """Where rounding decides an integer, the answer in either precision will do."""
        gaps = [(result.long() - x.long()).abs() for x in (pytorch, truth)]
        if count := int((torch.minimum(*gaps) > self.off_by).sum()):
            by = f" by more than {self.off_by}" * bool(self.off_by)
            message = f"{name} differs{by} in {count:,} of {result.numel():,} elements"
            raise Failure("off", message + _worst(result, truth))


def _upstream(name: str, output: Tensor, variant: Variant) -> Tensor:
    drawn = Inputs(name, torch.float32, "cpu")(*output.shape).to(output.dtype)
    return laid_out(drawn, output.device, variant.change * (variant.tensor == GRADIENT), drawn)


def _worst(result: Tensor, truth: Tensor) -> str:
    gaps = (result.double() - truth.double()).abs().nan_to_num(torch.inf)
    gaps[(result == truth) | (result.isnan() & truth.isnan())] = 0
    index = tuple(map(int, torch.unravel_index(gaps.argmax(), gaps.shape)))
    ours, theirs = (x[index].item() for x in (result, truth))
    style = ".6g" if result.is_floating_point() else ""
    place = f"At {list(index)} it" if index else "It"
    return f". {place} is {ours:{style}}, and should be {theirs:{style}}"


def _require_no_fault(launches: list[Launch]) -> None:
    for fault in faults(launches, outputs=()):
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
