"""Scripts that were written for a GPU, checked as they are."""

import textwrap
from pathlib import Path

import pytest

from triton_measured.check.text import describe
from triton_measured.records.release import TRITON_VERSIONS

SCRIPTS = Path(__file__).with_name("gpu_scripts")
LAUNCH = """
import torch, triton, triton.language as tl

@triton.jit
def add_one(x_ptr):
    tl.store(x_ptr, tl.load(x_ptr) + 1)
"""


def serious(outcome):
    return [(f.level, f.kind) for f in outcome.findings if f.level != "advice"]


@pytest.fixture
def script(tmp_path):
    def write(ending):
        (tmp_path / "script.py").write_text(LAUNCH + textwrap.dedent(ending), encoding="utf-8")
        return tmp_path / "script.py"

    return write


@pytest.mark.parametrize("triton", TRITON_VERSIONS)
@pytest.mark.parametrize("name", sorted(file.name for file in SCRIPTS.glob("*.py")))
def test_an_ordinary_script_is_checked_in_full(check, name, triton):
    outcome = check(SCRIPTS / name, triton=triton, targets=["sm_90"])
    assert serious(outcome) == []
    assert outcome.complete == outcome.launches > 0


def test_no_time_looks_measured_and_no_plot_is_written(check, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = check(SCRIPTS / "vector_add.py", targets=[])
    assert capfd.readouterr().out.split() == ["nan"] * 7
    assert "nothing was timed" in describe(outcome)
    assert not any(tmp_path.iterdir())


def test_a_script_that_asks_about_the_card_runs_as_each_one_named(check, capfd):
    outcome = check(SCRIPTS / "softmax.py", targets=["sm_80", "gfx942"])
    assert capfd.readouterr().out.splitlines() == [
        "NVIDIA A100 108 ptx",
        "AMD Instinct MI300X 304 amdgcn",
    ]
    assert (serious(outcome), outcome.pretended) == ([], ["sm_80", "gfx942"])


@pytest.mark.parametrize(("card", "expected"), [("sm_90", [("fault", "allocator")]), ("sm_80", [])])
def test_a_descriptor_needs_an_allocator_where_the_card_has_tma(check, card, expected):
    assert serious(check(SCRIPTS / "attention.py", "--no-allocator", targets=[card])) == expected


def test_the_comparisons_after_a_large_launch_are_no_faults(check, capfd):
    outcome = check(SCRIPTS / "layer_norm.py", "3000", "8192", targets=[])
    assert set(serious(outcome)) == {("not checked", "too-large"), ("not checked", "assertion")}
    assert (capfd.readouterr().out, outcome.sampled) == ("the end\n", 2)


def test_every_configuration_of_a_large_product_is_sampled(check):
    outcome = check(SCRIPTS / "matmul.py", "2100", targets=[])
    assert {level for level, _ in serious(outcome)} == {"not checked"}
    assert outcome.sampled == outcome.launches == 3


@pytest.mark.parametrize("triton", TRITON_VERSIONS)
def test_too_many_columns_of_tensor_memory(check, script, triton):
    file = script("""
        @triton.jit
        def products(a_ptr, out_ptr, steps):
            at = tl.arange(0, 16)[:, None] * 256 + tl.arange(0, 256)[None, :]
            left = tl.arange(0, 128)[:, None] * 16 + tl.arange(0, 16)[None, :]
            x = tl.zeros((128, 256), tl.float32)
            y, z = x, x
            for i in range(steps):
                a = tl.load(a_ptr + i * 16 + left)
                x = tl.dot(a, tl.load(a_ptr + at), x)
                y = tl.dot(a, tl.load(a_ptr + at + 16), y)
                z = tl.dot(a, tl.load(a_ptr + at + 32), z)
            tl.store(out_ptr + tl.arange(0, 128), tl.sum(x * y * z, 1))

        a = torch.ones(8192, dtype=torch.float16)
        products[(1,)](a, torch.empty(128), 2, num_warps=8, num_stages=1)
    """)
    assert serious(check(file, triton=triton, targets=["sm_100"])) == [("fault", "tensor-memory")]


def test_tensors_behave_as_on_a_card(check, script):
    file = script("""
        host = torch.zeros(1)
        assert not host.is_cuda
        for copy in host.cuda(), host.to("cuda:0"), host.to(0), host.to(device=0):
            add_one[(1,)](copy)
            assert (host.item(), copy.item()) == (0, 1)
            assert copy.to(copy.device) is copy.cuda() is copy
        for tensor in copy, copy * 1:
            before = tensor.cpu()
            add_one[(1,)](tensor)
            assert before.item() + 1 == tensor.item()
        assert copy.get_device() == 0 and copy.device == torch.device("cuda", 0)

        @torch.jit.script
        def zeros(x):
            return torch.zeros_like(x)

        assert zeros(copy).is_cuda and torch.version.cuda
        model = torch.nn.Linear(4, 4, device="cuda").cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        with torch.autocast("cuda"):
            y = model(torch.ones(4, pin_memory=True).to("cuda", non_blocking=True))
        assert y.dtype == torch.float16
        y.sum().backward()
        optimizer.step()
        assert torch.mm(y[None], y[:, None], out_dtype=torch.float32).dtype == torch.float32

        @torch.library.custom_op("test::add_one", mutates_args=["x"], device_types="cuda")
        def operator(x: torch.Tensor) -> None:
            add_one[(1,)](x)

        torch.set_default_device("cuda")
        operator(x := torch.zeros(1))
        assert x.item() == 1 and isinstance(torch.default_generator, torch.Generator)
    """)
    assert check(file, targets=[]).findings == []


def test_a_script_with_modules_prints_what_it_does_in_the_page(check, capfd):
    assert check(SCRIPTS.parents[1] / "runner/gpu_scripts/module.py", targets=[]).findings == []
    printed = "True False cuda:0 cpu cuda:0\ntorch.float16 torch.int64 torch.float32\n"
    assert capfd.readouterr().out == printed


def test_a_tensor_left_on_the_host_says_so_and_cannot_be_launched_on(check, script):
    file = script("""
        @triton.jit
        def copy(x_ptr, out_ptr):
            tl.store(out_ptr, tl.load(x_ptr))

        host, x = torch.ones(1), torch.ones(1, device="cuda")
        for there in host, (x * 2).cpu(), x.to("cpu"), host[:], torch.ones_like(host):
            assert there.device.type == "cpu" and not there.is_cuda and there.cpu() is there
        for reachable in host.to(x), host.type_as(x * 2), host.pin_memory(), x.new_ones(1):
            copy[(1,)](x, reachable)
        copy[(1,)](x, torch.ones(1, pin_memory=True))
        copy[(1,)](x, torch.empty(x.shape))
    """)
    (finding,) = check(file, targets=[]).findings
    assert (finding.level, finding.place.line) == ("fault", len(file.read_text().splitlines()))
    assert finding.message.startswith("out_ptr is on the CPU")


def test_references_in_16_bits_are_added_up_in_fp32(check, script):
    file = script("""
        add_one[(1,)](torch.zeros(1, device="cuda"))
        x, upstream = torch.randn(2, 4000, 16, device="cuda", dtype=torch.float16)
        norm = torch.nn.LayerNorm(16).cuda().half()
        norm(x).backward(upstream)
        torch.testing.assert_close(norm.bias.grad, upstream.double().sum(0).half())
        assert torch.equal(x.T @ x, (x.T.float() @ x.float()).half())
    """)
    assert check(file, targets=[]).findings == []


def test_a_printed_comparison_that_fails_by_rounding_is_explained(check, script):
    file = script("""
        add_one[(1,)](x := torch.full((1,), 1024.0, device="cuda", dtype=torch.float16))
        print(torch.allclose(x, x - 1, atol=0.01, rtol=0))
    """)
    assert [(f.level, f.kind) for f in check(file, targets=[]).findings] == [
        ("advice", "assertion")
    ]


@pytest.mark.parametrize("triton", TRITON_VERSIONS)
@pytest.mark.parametrize("length", [3, 4])
def test_a_table_of_pointers_is_followed(check, script, triton, length):
    file = script(f"""
        @triton.jit
        def each(table_ptr):
            x_ptr = tl.load(table_ptr + tl.program_id(0)).to(tl.pointer_type(tl.float32))
            tl.store(x_ptr + tl.arange(0, 4), tl.load(x_ptr + tl.arange(0, 4)) + 1)

        alone, rows = torch.zeros({length}, device="cuda"), torch.zeros(2, 4, device="cuda")
        each[(2,)](torch.tensor([alone.data_ptr(), rows[1].data_ptr()], device="cuda"))
        assert alone.tolist() == [1] * {length} and rows.sum(1).tolist() == [0, 4]
    """)
    overrun = [("not checked", "interpreter")]
    assert serious(check(file, triton=triton, targets=[])) == overrun * (length == 3)


def test_what_the_pretend_card_cannot_do_is_a_gap(check, script):
    file = script("""
        x, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            add_one[(1,)](x)
        graph.replay(), graph.replay()
        assert x.item() == 2
        torch.cuda.cudart()
    """)
    outcome = check(file, targets=[])
    assert [f.page.split("#")[1] for f in outcome.findings] == [
        "gpu-script",
        "comparisons",
        "gpu-script",
    ]
    assert outcome.exit_code == 2
