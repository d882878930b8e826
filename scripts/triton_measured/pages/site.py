"""Building and serving the site."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mkdocs.commands import build as mkdocs_build
from mkdocs.commands import serve as mkdocs_serve
from mkdocs.config import load_config
from mkdocs.exceptions import MkDocsException

from triton_measured.pages import drivers, runner_files, site_folder
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.results import Results


def build(project: Project, site_dir: Path | None = None, release: bool = False) -> Path:
    """Build strictly into `site_dir`, which a failed build leaves as it was."""
    target = (site_dir or Path("site")).resolve()
    if release and (problems := [*Results(project).problems(), *drivers.problems(project)]):
        listed = "".join(f"\n  {problem}" for problem in problems)
        raise ProjectError(f"a release needs fresh evidence for every snippet:{listed}")
    if release and (reason := runner_files.why_missing(project)):
        raise ProjectError(f"a release needs the packages that run code in the page: {reason}")
    try:
        _require_replaceable(target, project)
        with tempfile.TemporaryDirectory() as scratch:
            draft = Path(scratch, "site")
            _build_strictly(project, draft, release)
            site_folder.install(draft, target)
    except OSError as error:
        raise ProjectError(f"cannot write the site to {target}: {error}") from error
    return target


def serve(project: Project, address: str | None = None) -> None:
    """Serve with live reload, at HOST:PORT, until interrupted."""
    with _logging_to(logging.StreamHandler(), logging.INFO):
        try:
            mkdocs_serve.serve(_config_file(project), dev_addr=address)
        except MkDocsException as error:
            raise ProjectError(error.message) from error
        except (OSError, OverflowError) as error:
            where = address or "127.0.0.1:8000"
            raise ProjectError(f"cannot serve at {where}: {error}") from error


def _require_replaceable(target: Path, project: Project) -> None:
    if target.is_relative_to(project.root.resolve() / "docs"):
        raise ProjectError(f"{target} is inside docs/, which the site is built from")
    if target.exists() and not target.is_dir():
        raise ProjectError(f"{target} is a file; name a folder")
    site_folder.read_manifest(target)  # to refuse before the build, and not after it


class _Messages(logging.Handler):
    """A BufferingHandler would not do: Jupyter sets logging up afresh, which empties those."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def _build_strictly(project: Project, site_dir: Path, release: bool) -> None:
    warnings = _Messages()
    with _logging_to(warnings, logging.WARNING):
        try:
            config = load_config(_config_file(project), site_dir=str(site_dir), strict=True)
            config.extra["release"] = release
            config.plugins.on_startup(command="build", dirty=False)
            try:
                mkdocs_build.build(config)
            finally:
                config.plugins.on_shutdown()
        except MkDocsException as error:
            if isinstance(error.__cause__, ProjectError):
                raise error.__cause__ from None
            raise ProjectError("\n".join([*warnings.messages, error.message])) from error


def _config_file(project: Project) -> str:
    return str(project.root / "mkdocs.yml")


@contextmanager
def _logging_to(handler: logging.Handler, level: int) -> Iterator[None]:
    logger = logging.getLogger("mkdocs")
    handlers, previous_level = logger.handlers, logger.level
    logger.handlers = [handler]
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.handlers = handlers
        logger.setLevel(previous_level)
