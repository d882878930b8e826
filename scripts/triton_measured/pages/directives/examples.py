"""One kernel of a file of examples, above the line that the file printed for it."""

from markupsafe import Markup

from triton_measured.pages.excerpts import find_source
from triton_measured.pages.listings import code_block, highlighted, line, listing
from triton_measured.pages.markup import tag
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive
from triton_measured.records.errors import ProjectError
from triton_measured.records.release import CPU_ENVIRONMENTS


@directive
def example(page: Page, snippet: str, kernel: str, *more: str) -> Markup:
    """The file must print a line of the form `kernel[grid]: result`."""
    source = find_source(page.project, snippet)
    texts = [
        text
        for name in (kernel, *more)
        for text in ["", *(source.lines[number] for number in source.select(name))]
    ]
    printed = page.measurements.evidence(page.show(source.snippet), CPU_ENVIRONMENTS[-1]).output
    results = [text for text in (printed or "").split("\n") if text.startswith(f"{kernel}[")]
    if len(results) != 1:
        raise ProjectError(f"{source.path} must print one line that starts with '{kernel}['")
    launch, _, result = results[0].partition(": ")
    footer = tag("p", tag("span", f"{launch} wrote"), " ", tag("samp", result), class_="tm-result")
    code = code_block([line(text) for text in highlighted(source, texts[1:])])
    return listing(page, source, [code, footer])
