"""A snippet that imports others is fingerprinted and downloaded with them."""

import io
import zipfile

import pytest

from toy_project import DOUBLE, Toy
from triton_measured.pages.archives import archive
from triton_measured.records.errors import ProjectError

WRONG = "snippets/pitfalls/masks/no_mask.py"


@pytest.fixture
def chain(toy: Toy) -> Toy:
    """no_mask imports triple, which imports double inside a function."""
    toy.write(WRONG, "import os.path\nfrom triple import triple\n")
    toy.edit("snippets/scale/triple.py", "    return", "    import double\n    return")
    return toy


def test_imports_are_followed_to_the_end(chain):
    found = {s.file.stem: [f.stem for f in s.imports] for s in chain.project.snippets.values()}
    assert found == {"no_mask": ["double", "triple"], "triple": ["double"], "double": []}


def test_a_circle_of_imports_ends(chain):
    chain.edit("snippets/scale/double.py", "BLOCK = ", "import triple\nBLOCK = ")
    assert [file.stem for file in chain.project.find_snippet("double").imports] == ["triple"]


def test_a_change_to_an_imported_file_changes_the_fingerprint(chain):
    before = chain.project.find_snippet("no_mask").fingerprints
    chain.edit("snippets/scale/double.py", "elements a program", "reworded")
    assert chain.project.find_snippet("no_mask").fingerprints == before
    chain.edit("snippets/scale/double.py", "1024", "512")
    assert chain.project.find_snippet("no_mask").fingerprints != before


def test_a_name_in_two_topics_is_refused(chain):
    chain.write("snippets/other/double.py", "")
    with pytest.raises(ProjectError, match="imports double, which is in both other and scale"):
        _ = chain.project.find_snippet("triple").imports


def test_the_archive_holds_every_file_unchanged(chain):
    with zipfile.ZipFile(io.BytesIO(archive(chain.project.find_snippet("no_mask")))) as zipped:
        assert zipped.namelist() == ["no_mask.py", "double.py", "triple.py"]
        assert zipped.read("double.py") == DOUBLE.encode()


def test_a_helper_that_a_spec_imports_counts_as_declared(toy):
    toy.write("snippets/scale/helper.py", "")
    toy.edit("snippets/scale/timed.py", "DOUBLE =", "from . import helper\nDOUBLE =")
    assert toy.project.undeclared_files() == []


def test_a_python_companion_counts_as_declared(toy):
    toy.write("snippets/scale/helper.py", "")
    assert toy.project.undeclared_files() == ["scale/helper.py"]
    toy.edit("snippets/scale/spec.py", '"triple.cu"', '"triple.cu", "helper.py"')
    assert toy.project.undeclared_files() == []
