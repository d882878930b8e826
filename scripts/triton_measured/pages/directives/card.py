"""A diagram of the GPU, labelled with the sizes that the card itself reported."""

from markupsafe import Markup

from triton_measured.pages.directives.experiments import Experiment, cell
from triton_measured.pages.figures import typeset
from triton_measured.pages.markup import Content, tag
from triton_measured.pages.page import Page
from triton_measured.pages.readings import Reading
from triton_measured.pages.registry import directive


@directive
def card(page: Page, snippet: str, name: str) -> Markup:
    """The experiment has a row for each "Property", with its "Value"."""

    def size(what: str) -> int:
        value = cell(page.measurements, snippet, name, "Value", what)
        assert not isinstance(value, Reading)  # the heading names no unit
        return int(value)

    source = Experiment.find(page.measurements, snippet, name).source
    ceilings = page.measurements.run(page.project.find_snippet(snippet).topic).ceilings
    assert ceilings is not None  # `run` returns only runs that included timing
    sms, warps = size("SMs"), size("Warps on an SM")

    whole = [
        _box("work", f"{sms} SMs", "each works by itself", _tiles(sms, "sms")),
        _link(),
        _box("memory", "L2 cache", f"{size('L2, MiB')} MiB, for all SMs"),
        _link(f"{typeset(float(ceilings.copy_gb_s))} GB/s"),
        _box("memory", "HBM", f"{size('HBM, GiB')} GiB: your tensors live here"),
    ]
    threads = f"{size('Threads in a warp')} threads each"
    units = [
        _box("work", "Arithmetic units", "sums, exponentials"),
        _box("work", "Tensor cores", "matrix products"),
    ]
    one = [
        _box("work", f"Up to {warps} warps", threads, _tiles(warps, "warps")),
        tag("div", units, class_="tm-card__row"),
        _link(),
        _box("memory", "Registers", f"{size('Registers on an SM, KiB')} KiB, private to threads"),
        _link(),
        _box(
            "memory",
            "Shared memory",
            f"up to {size('Shared memory on an SM, KiB')} KiB, where threads meet",
        ),
    ]
    panels = [_panel("The card", whole, "whole"), _panel("One SM, enlarged", one, "one")]
    caption = tag(
        "figcaption",
        "Solid boxes hold data and dashed ones work on it. The sizes are the card's own report,"
        f" and the rate is that of a copy. {source}",
    )
    return tag("figure", tag("div", panels, class_="tm-card"), caption, class_="tm-figure")


def _panel(title: str, parts: Content, kind: str) -> Markup:
    heading = tag("p", title, class_="tm-figure__title")
    return tag("div", heading, parts, class_=f"tm-card__panel tm-card__panel--{kind}")


def _box(kind: str, name: str, detail: str, inside: Content = None) -> Markup:
    words = (tag("strong", name), " ", tag("span", detail))
    return tag("div", words, inside, class_=f"tm-card__box tm-card__box--{kind}")


def _tiles(count: int, kind: str) -> Markup:
    return tag("div", [tag("i")] * count, class_=f"tm-card__{kind}", aria_hidden="true")


def _link(words: str = "") -> Markup:
    return tag("div", tag("span", "⇅ ", aria_hidden="true"), words, class_="tm-card__link")
