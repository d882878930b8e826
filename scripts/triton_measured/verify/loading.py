"""Importing specs and snippets, which are plain files and not part of any package."""

import contextlib
import importlib.util
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from unittest import mock

from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.project import SnippetFile, Topic
from triton_measured.evidence.source import digest, read_source
from triton_measured.spec import Function, Recording, Snippet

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
    values = vars(load_module(topic.folder / "spec.py")).values()
    specs = {value.file: value for value in values if isinstance(value, Snippet)}
    recordings = [value for value in values if isinstance(value, Recording)]
    return [
        Subject(source, specs[file], [r for r in recordings if r.file == file])
        for source in topic.snippets
        for file in [source.declaration.file]
    ]


@cache
def subjects_of(topic: Topic) -> list[Subject]:
    """For a process that is handed one case of a topic at a time."""
    return load_subjects(topic)
