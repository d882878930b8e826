"""The records that the site publishes, and the links that lead to them and to the method."""

from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from triton_measured.pages.markup import tag
from triton_measured.pages.measurements import OwnCard
from triton_measured.pages.page import Page
from triton_measured.records.project import Project
from triton_measured.records.schema import Record


def published(project: Project) -> dict[str, Path]:
    """Path on the site → file. Never a reader's own records, even through a symbolic link."""
    folder = project.root.resolve() / project.results_folder.name
    files = (file for file in folder.rglob("*.json") if file.resolve() == file)
    return {f"results/{file.relative_to(folder).as_posix()}": file for file in files}


def record_link(page: Page, record: Record, words: str = "Record") -> Markup | None:
    """None for a reader's own record, whose path on the site would lead to the project's."""
    if isinstance(page.measurements, OwnCard):
        return None
    path = quote(f"results/{record.environment.name}/{record.topic}.json")
    return tag("a", words, href=page.site_root + path)


def method_link(page: Page) -> Markup:
    return tag("a", "How we measure", href=f"{page.site_root}start/how-we-measure/")
