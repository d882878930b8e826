"""What a reader is told when PyTorch finds no GPU, with a stand-in for nvidia-smi."""

import pytest
import torch

from triton_measured.run.no_gpu import why_no_gpu


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def pretend(cuda=None, hip=None, nvidia_smi=None):
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.version, "hip", hip)
        if nvidia_smi:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
            (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return pretend


@pytest.mark.parametrize(
    ("cuda", "driver", "needed"), [("13.0", "575.57.08", 580), ("12.8", "520.61.05", 525)]
)
def test_an_old_driver_is_named_with_the_one_needed(machine, cuda, driver, needed):
    machine(cuda, nvidia_smi=f"echo {driver}; echo {driver}")  # a line for each card
    assert f"driver {driver} is too old" in why_no_gpu()
    assert f"CUDA {cuda} needs {needed} or later" in why_no_gpu()


@pytest.mark.parametrize(
    ("cuda", "driver"), [("13.2", "580.65.06"), ("12.8", "525.60.13"), ("99.0", "580.65.06")]
)
def test_a_driver_not_known_to_be_too_old_is_not_blamed(machine, cuda, driver):
    machine(cuda, nvidia_smi=f"echo {driver}")
    assert why_no_gpu().endswith(f"finds none through NVIDIA driver {driver}")


@pytest.mark.parametrize("nvidia_smi", [None, "echo 570.1; exit 9", "exit 0", "echo '[N/A]'"])
def test_no_driver_answers(machine, nvidia_smi):
    machine("13.0", nvidia_smi=nvidia_smi)
    assert "no card with a working driver" in why_no_gpu()


def test_a_hidden_card(machine, monkeypatch):
    machine("13.0", nvidia_smi="echo 580.65.06")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES is ''" in why_no_gpu()


@pytest.mark.parametrize(("hip", "cause"), [(None, "the CPU only"), ("7.0", "AMD cards")])
def test_a_build_without_cuda_is_blamed_before_the_driver(machine, hip, cause):
    machine(hip=hip, nvidia_smi="echo 470.57.02")
    assert f"built for {cause}" in why_no_gpu()
