"""What directives and expressions know about the page that they are on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from markupsafe import Markup

from triton_measured.pages.markup import tag
from triton_measured.pages.measurements import Measurements, Withheld
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project, SnippetFile


@dataclass
class Page:
    measurements: Measurements
    name: str = "page"  # its file, for error messages
    site_root: str = ""  # the way from its URL up to the site's: "../../"
    repository: str = ""  # the project's address, if the build was given one
    shown: dict[str, SnippetFile] = field(default_factory=dict)  # the snippets that it embeds
    gaps: list[str] = field(default_factory=list)  # why some of its numbers are withheld
    mistakes: list[str] = field(default_factory=list)  # each fails the build, once all are known
    doubts: list[str] = field(default_factory=list)  # claims that hold by less than the drift

    @property
    def project(self) -> Project:
        return self.measurements.project

    def show(self, snippet: SnippetFile) -> SnippetFile:
        return self.shown.setdefault(snippet.path, snippet)

    def withhold(self, gap: Withheld, words: str = "") -> Markup:
        """What stands in place of a number. The top of the page repeats the reason."""
        if str(gap) not in self.gaps:
            self.gaps.append(str(gap))
        return tag("span", words or gap.state, class_="tm-withheld", title=str(gap))

    def withhold_figure(self, gap: Withheld) -> Markup:
        """The same, in place of a whole figure."""
        return tag("p", self.withhold(gap, f"Withheld: {gap}"), class_="tm-gap")

    @contextmanager
    def blame(self, source: str) -> Iterator[None]:
        """Put the page and the author's own text in front of any error."""
        try:
            yield
        except ProjectError as error:
            raise ProjectError(f"{self.name}: {' '.join(source.split())}: {error}") from error

    @contextmanager
    def noting_mistakes(self) -> Iterator[None]:
        """Go on after an error, so that one build can list them all."""
        try:
            yield
        except ProjectError as error:
            self.mistakes.append(str(error))


def require_no_mistakes(pages: Iterable[Page]) -> None:
    if mistakes := [mistake for page in pages for mistake in page.mistakes]:
        raise ProjectError("\n".join(dict.fromkeys(mistakes)))
