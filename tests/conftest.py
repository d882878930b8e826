from pathlib import Path

import pytest

from selection import changed_files, is_needed
from toy_project import Toy


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests, changed or not")
    parser.addoption("--since", metavar="COMMIT", help="what to compare with; default: main")
    parser.addoption("--slow", action="store_true", help="as --all, and repeat slow recordings")


def pytest_collection_modifyitems(config, items):
    """Tests that were asked for, by a path or with -k, all run."""
    is_chosen = config.args_source == pytest.Config.ArgsSource.ARGS or config.getoption("keyword")
    if is_chosen or config.getoption("all") or config.getoption("slow"):
        return
    try:
        changed = changed_files(config.getoption("since"))
    except ValueError as error:
        raise pytest.UsageError(error) from error
    if changed is not None:
        parameters = {
            item: getattr(getattr(item, "callspec", None), "params", {}) for item in items
        }
        needed = {item: is_needed(item.nodeid, parameters[item], changed) for item in items}
        config.hook.pytest_deselected(items=[item for item in items if not needed[item]])
        items[:] = filter(needed.get, items)


@pytest.fixture
def toy(tmp_path: Path) -> Toy:
    return Toy.create(tmp_path / "toy")
