"""A prepared launch must hand the driver just what `kernel[grid]` would have.

The interpreter never takes that path, so this turns it off and notes what would be launched.
"""

import json
import sys
from unittest import mock

import pytest
import torch
import triton
from triton.compiler import CompiledKernel
from triton.runtime.jit import JITFunction

import forks
from triton_measured.inputs import Inputs
from triton_measured.records.project import Project
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.tritons import environment
from triton_measured.verify.launches import forget_plans
from triton_measured.verify.loading import load_subjects
from triton_measured.verify.offline import TARGETS, compiling_for
from triton_measured.verify.trial import Trial

PROJECT = Project.locate()
PREPARING = [path for path, snippet in PROJECT.snippets.items() if "compiled[" in snippet.text]
# Most of these share their shapes, and differ in alignment or in strides.
LOOKALIKES = (
    "offset ",
    "transposed x",
    "transposed gate",
    "transposed logits",
    "one row",
    "views of",
    "keys enough",
)


@pytest.mark.parametrize(
    ("path", "version"),
    [
        *((path, TRITON_VERSIONS[-1]) for path in PREPARING),
        ("rms_norm/rms_norm.py", TRITON_VERSIONS[0]),
    ],
)
def test_a_kept_kernel_is_the_one_that_triton_would_choose(path, version):
    found = json.loads(forks.output(__file__, path, env=environment(version, False)))
    assert found["prepared"] == found["fresh"]
    assert found["lookups"] < len(found["prepared"])


def described(argument, tensors):
    """A tensor and its address come to the same."""
    if isinstance(argument, tuple):
        return [described(part, tensors) for part in argument]
    tensor = tensors.get(argument) if isinstance(argument, int) else argument
    if isinstance(tensor, torch.Tensor):
        return [str(tensor.dtype), tensor.data_ptr() % 16, tensor.numel()]
    return repr(getattr(argument, "block_shape", argument))


def compare_launches(subject):
    launched, tensors, data_ptr = [], {}, torch.Tensor.data_ptr

    def address_of(tensor):
        tensors[data_ptr(tensor)] = tensor
        return data_ptr(tensor)

    class Uncompiled(CompiledKernel):
        """The source, its specialization and the options tell kernels apart, with no compiler."""

        __getitem__ = CompiledKernel.__getitem__
        module = function = packed_metadata = name = None

        def __init__(self, src, target, options):
            self.src, self.hash = src, f"{src.hash()} {options}"

        def _init_handles(self):
            pass

        def run(self, x, y, z, stream, function, metadata, launch, enter, leave, *arguments):
            launched.append([self.hash, x, y, z, described(arguments, tensors)])

    cases = [subject.spec.cases[0]]
    cases += [case for case in subject.spec.cases if case.name.startswith(LOOKALIKES)]
    halves = torch.float16, torch.bfloat16
    dtypes = halves if set(halves) & set(subject.spec.dtypes) else subject.spec.dtypes
    trials = [
        Trial(subject.spec.operation, case, Inputs(case.name, dtype, "cpu"), backward)
        for case in cases
        for dtype in dtypes[: 2 if case is cases[0] else 1]
        for backward in {False, subject.spec.differentiable and case is cases[0]}
    ]
    run = JITFunction.run
    with (
        compiling_for(TARGETS["sm_90"]),
        mock.patch.object(torch.Tensor, "data_ptr", address_of),
        mock.patch.object(torch.cuda, "current_device", return_value=-1),
        mock.patch.object(triton.compiler, "compile", Uncompiled),
        mock.patch.object(JITFunction, "run", autospec=True, side_effect=run) as lookup,
    ):
        for trial in 2 * trials:
            forget_plans(subject.module)
            trial.run(subject.launcher)
        fresh = launched.copy()
        launched.clear()
        lookup.reset_mock()
        for trial in 2 * trials:
            trial.run(subject.launcher)
    return {"fresh": fresh, "prepared": launched, "lookups": lookup.call_count}


if __name__ == "__main__":
    topic = PROJECT.topics[PROJECT.snippets[sys.argv[1]].topic]
    (chosen,) = (one for one in load_subjects(topic) if one.source.path == sys.argv[1])
    print(json.dumps(compare_launches(chosen)))
