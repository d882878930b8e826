"""Tables that give both times keep every figure in sight."""

from collections.abc import Callable

from browsing import Site, Tab

WIDTHS = [360, 720]  # where cards are tightest, and where columns are
TABLES = ".tm-timings, .tm-scoreboard"
# A table that scrolls sideways, or a cell that runs into its neighbour.
TOO_WIDE = """tables => tables.filter(table =>
  [table.parentElement, ...table.querySelectorAll("tbody :is(th, td)")].some(
    box => box.scrollWidth > box.clientWidth + 2)).map(table => table.ariaLabel)"""


def test_no_figure_is_cut_off(site: Site, new_tab: Callable[..., Tab]) -> None:
    tab = new_tab(site, java_script_enabled=False)
    faults, seen = [], 0
    for path in site.page_paths():
        if "From eager Python" not in (site.folder / path / "index.html").read_text("utf-8"):
            continue
        tables = tab.open(path).locator(TABLES)
        tab.page.locator(f"details:has({TABLES})").evaluate_all("ds => ds.map(d => d.open = true)")
        seen += tables.count()
        for width in WIDTHS:
            tab.page.set_viewport_size({"width": width, "height": 800})
            faults += [f"/{path} at {width}: {name}" for name in tables.evaluate_all(TOO_WIDE)]
    assert seen > 0
    assert faults == []
