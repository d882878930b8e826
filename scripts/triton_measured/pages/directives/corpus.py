"""How much of other people's kernels `check` covers, and what it finds in them."""

from markupsafe import Markup

from triton_measured.pages.markup import join, row, table, tag
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive
from triton_measured.records.corpus import Operation, load


@directive
def corpus(page: Page) -> Markup:
    record = load(page.measurements.project)
    libraries: dict[str, list[Operation]] = {}
    for operation in record.operations:
        libraries.setdefault(operation.library, []).append(operation)
    rows = [_row(*group) for group in (libraries | {"All": record.operations}).items()]
    findings = [
        tag("li", tag("code", operation.name), ": ", tag("code", finding))
        for operation in record.operations
        for finding in operation.findings
    ]
    grid = table(["Library", "Operations", "Launches", "Fully checked"], rows, "Coverage of check")
    return join(
        tag("figure", grid, class_="tm-figure"),
        tag(
            "p",
            f"That is on Triton {record.triton}, for {record.card}. Apart from advice, it says:",
        ),
        tag("ul", findings or tag("li", "nothing")),
    )


def _row(name: str, operations: list[Operation]) -> Markup:
    launches = sum(operation.launches for operation in operations)
    complete = sum(operation.complete for operation in operations)
    return row(
        name, [str(len(operations)), str(launches), f"{complete} ({100 * complete // launches}%)"]
    )
