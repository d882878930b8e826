"""Shared by all tests."""

from pathlib import Path

import pytest

from toy_project import Toy


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also repeat the slow recordings")


@pytest.fixture
def toy(tmp_path: Path) -> Toy:
    return Toy.create(tmp_path / "toy")
