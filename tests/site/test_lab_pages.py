"""What a reader does on a lab's page."""

import nbformat
import pytest

from triton_measured.labs import plain
from triton_measured.records.project import Project


@pytest.mark.parametrize("name", ["first-kernel", "debugging", "tuning"])
def test_a_lab_can_be_copied_from_and_downloaded(site, new_tab, name):
    lab = Project.locate().root / f"docs/practice/labs/{name}.ipynb"
    code = [cell.source for cell in plain.cells(lab) if not cell.is_solution]
    tab = new_tab(site)
    page = tab.open(f"practice/labs/{name}/")
    assert page.locator(".tm-cell > .highlight code").all_text_contents() == code

    page.locator(".tm-cell .md-code__button").first.click()
    assert page.evaluate("navigator.clipboard.readText()").strip() == code[0]

    with page.expect_download() as download:
        page.get_by_role("link", name="Download the notebook").click()
    assert download.value.suggested_filename == lab.name
    notebook = nbformat.read(download.value.path(), as_version=4)
    nbformat.validate(notebook)
    assert [cell.source for cell in notebook.cells if cell.cell_type == "code"] == code

    tab.unfold()
    assert tab.axe_violations() == []
