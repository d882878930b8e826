"""Importing specs and snippets, which are plain files and not part of any package."""

import contextlib
import importlib.util
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TypeVar
from unittest import mock

from triton_measured.records.errors import ProjectError
from triton_measured.records.project import SnippetFile, Topic
from triton_measured.records.source import digest, read_source
from triton_measured.records.spec_text import DECLARING_FILES
from triton_measured.vocabulary import Experiment, Function, Recording, Snippet

T = TypeVar("T", Snippet, Recording, Experiment)
_latest: dict[Path, ModuleType] = {}  # the module that each file last became


def load_module(file: Path, name: str | None = None) -> ModuleType:
    """Run the file as a new module, so that its kernels have compiled nothing yet."""
    name = name or f"{file.stem}_{digest(str(file))[:6]}"
    module_spec = importlib.util.spec_from_file_location(name, file)
    assert module_spec is not None
    module = importlib.util.module_from_spec(module_spec)
    if name != "__main__":
        sys.modules[name] = module
    exec(compile(read_source(file), file, "exec"), vars(module))
    if name != "__main__":
        _latest[file] = module
    return module


def run_as_script(file: Path) -> str:
    """What `python file` prints, without paying for another import of torch."""
    with (
        mock.patch.object(sys, "argv", [str(file)]),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        load_module(file, "__main__")
    return output.getvalue()


@dataclass(frozen=True)
class Subject:
    """A snippet under test: its file, and what its spec says of it."""

    source: SnippetFile
    spec: Snippet
    recordings: Sequence[Recording] = ()
    experiments: Sequence[Experiment] = ()

    @property
    def module(self) -> ModuleType:
        return _latest.get(self.source.file) or load_module(self.source.file)

    @property
    def launcher(self) -> Function:
        if not hasattr(self.module, self.spec.launcher):
            raise ProjectError(
                f"spec.py says launcher={self.spec.launcher!r}, "
                f"but {self.spec.file} has no function of that name"
            )
        launcher: Function = getattr(self.module, self.spec.launcher)
        return launcher


def load_subjects(topic: Topic) -> list[Subject]:
    folders = {str(file.parent) for snippet in topic.snippets for file in snippet.imports}
    sys.path[:0] = sorted(folders - set(sys.path))  # as if all were copied into one folder
    if not topic.snippets:
        return []
    values = [value for module in _declaring_modules(topic) for value in vars(module).values()]

    def declared(kind: type[T], source: SnippetFile) -> list[T]:
        found = (v for v in values if isinstance(v, kind) and v.file == source.declaration.file)
        return list({id(value): value for value in found}.values())

    subjects = []
    for source in topic.snippets:
        spec = declared(Snippet, source)[0]
        if [timed.name for timed in spec.timed] != list(source.declaration.cases):
            raise ProjectError(
                f"{source.path}: its timed cases must have distinct names, and be listed in "
                "timed= with no later change, since the site reads them without running the spec"
            )
        subjects.append(
            Subject(source, spec, declared(Recording, source), declared(Experiment, source))
        )
    return subjects


def _declaring_modules(topic: Topic) -> list[ModuleType]:
    """Imported afresh, as part of a package, so that they can import helpers relative to them."""
    root = topic.snippets[0].file.parents[topic.snippets[0].path.count("/")]
    package = ModuleType(f"snippets_{digest(str(root))[:6]}")
    package.__path__ = [str(root)]
    for name in [name for name in sys.modules if name.startswith(package.__name__)]:
        del sys.modules[name]
    sys.modules[package.__name__] = package
    importlib.invalidate_caches()
    prefix = ".".join([package.__name__, *topic.folder.relative_to(root).parts])
    files = filter(Path.exists, (topic.folder / name for name in DECLARING_FILES))
    with mock.patch.object(sys, "dont_write_bytecode", True):
        return [importlib.import_module(f"{prefix}.{file.stem}") for file in files]
