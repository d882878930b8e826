"""Reading compiler output: on fragments with known answers, and on kernels that really compile."""

import json
from types import SimpleNamespace

import pytest

import forks
from triton_measured.records.project import Project
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.records.results import Results
from triton_measured.tritons import environment
from triton_measured.verify import compiler_output

MLIR = """\
#loc = loc("/some (odd) folder/k.py":3:1)
module {
  tt.func @k(%x: f32 loc("x"(#loc))) {
    %c = arith.constant 1 : i32 loc(#loc1)
    %m = arith.maxnumf %x, %x : f32 loc(#loc6)
    ^bb0(%a: f32 loc(callsite(#loc1 at #loc4))):
    tt.return loc("/some (odd) folder/k.py":9:1)
  } loc(#loc)
}
#loc1 = loc(unknown)
#loc2 = loc("/lib/standard.py":200:1)
#loc3 = loc("/some (odd) folder/k.py":5:9)
#loc4 = loc("m"(#loc3))
#loc5 = loc(callsite(#loc2 at #loc4))
#loc6 = loc(callsite(#loc2 at #loc5))
"""

PTX = """\
.visible .entry k(
	.param .u64 k_param_0
)
{
	.reg .b32 	%r<9>;
	.loc	1 4 9                          // k.py:4:9
	// begin inline asm
	mov.u32 %r1, 0x0;
	.loc	1 5 9                          // k.py:5:9
	@%p1 ld.global.L1::evict_last.v2.b32 { %r1, %r2 }, [ %rd1 + 0 ];
	// end inline asm
$L__tmp1:
	.loc	1 7 15
	.loc	2 216 16, function_name $L__info_string0, inlined_at 1 7 15
	.loc	2 196 12, function_name $L__info_string0, inlined_at 2 216 16
	max.f32 	%r3, %r1, %r2;
$L__BB0_1:
	.loc	1 0 0
	cp.async.cg.shared.global [ %r4 + 0 ], [ %rd2 + 0 ], 0x10, %r5;
$L__func_end0:
}
	.file	1 "/some/folder/k.py"
"""


def test_mlir_lines_lose_their_paths_and_are_credited_to_the_outermost_call():
    assert [(n, text.strip()) for n, text in compiler_output.mlir_lines(MLIR)] == [
        (None, "module {"),
        (3, "tt.func @k(%x: f32) {"),
        (None, "%c = arith.constant 1 : i32"),
        (5, "%m = arith.maxnumf %x, %x : f32"),
        (5, "^bb0(%a: f32):"),
        (9, "tt.return"),
        (3, "}"),
        (None, "}"),
    ]


def test_ptx_lines_follow_inlining_and_ignore_numbers_inside_inline_assembly():
    assert [(n, text.split()[0]) for n, text in compiler_output.ptx_lines(PTX)] == [
        (4, "mov.u32"),
        (4, "@%p1"),
        (7, "max.f32"),
        (7, "$L__BB0_1:"),
        (None, "cp.async.cg.shared.global"),
    ]


def test_load_widths_count_vectors_and_asynchronous_copies():
    loads = compiler_output.global_loads(SimpleNamespace(asm={"ptx": PTX}))
    assert [load.width for load in loads] == [8, 16]


WIDTHS = """
import json, sys, torch
from pathlib import Path
from triton_measured.verify import compiler_output, loading, offline

add, found = loading.load_module(Path(sys.argv[1])).add, {}
for target in ("sm_90", "gfx942"):
    with offline.compiling_for(offline.TARGETS[target]) as kernels:
        for n in (4096, 4095):
            add(*[torch.empty(n, dtype=torch.float16)] * 2, block=2048)
    found[target] = [sorted({a.width for a in compiler_output.global_loads(k)}) for k in kernels]
    assert compiler_output.resources(kernels[0]).registers > 0
    assert "/" not in "".join(line.text for line in compiler_output.stage(kernels[0], "ttgir"))
print(json.dumps(found))
"""


@pytest.mark.parametrize("version", TRITON_VERSIONS)
def test_a_ragged_length_narrows_the_loads_for_both_vendors(version):
    file = Project.locate().find_snippet("add_scaled").file
    printed = forks.output("-c", WIDTHS, file, env=environment(version, interpret=False))
    assert json.loads(printed) == {"sm_90": [[16], [2]], "gfx942": [[16], [2]]}


def test_the_same_launches_recompile_on_every_version():
    project = Project.locate()
    snippet, results = project.find_snippet("add_scaled"), Results(project)
    oldest, newest = (
        results.evidence(snippet, f"cpu-triton-{version}").recordings["recompiles"]
        for version in TRITON_VERSIONS
    )
    assert oldest == newest
