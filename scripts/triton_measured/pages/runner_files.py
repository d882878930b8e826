"""The files that docs/assets/runner.js needs on the site, which only a build can make."""

import hashlib
import json
import sys
from functools import cache

from triton_measured.pages import drivers
from triton_measured.records.project import Project
from triton_measured.runtime import bundle, pins
from triton_measured.runtime.archives import Members, pack
from triton_measured.runtime.downloads import Unavailable
from triton_measured.runtime.served import Served, served

MANIFEST = "assets/runner-files.js"


@cache
def _packages() -> Served | Unavailable:
    """Once in a process: live reload neither packs them again, nor waits for a dead network."""
    try:
        return served()
    except Unavailable as error:
        # Not through MkDocs, whose warnings fail a strict build.
        print(
            f"WARNING -  Pages will show recorded output, and run no code: {error}", file=sys.stderr
        )
        return error


def why_missing(project: Project) -> str:
    """Empty, unless the project has code to run and the packages to run it cannot be had."""
    packages = _packages() if drivers.names(project) else None
    return str(packages) if isinstance(packages, Unavailable) else ""


def is_available(project: Project) -> bool:
    return bool(drivers.names(project)) and not why_missing(project)


def files(project: Project) -> Members:
    """By their path on the site."""
    packages = _packages() if drivers.names(project) else None
    if not isinstance(packages, Served):
        return {MANIFEST: b"window.tritonRunnerFiles = null;\n"}
    python = packages.python | {
        "site.zip": pack(bundle.ours(project)),
        "worker.js": (project.root / "docs/assets/runner-worker.js").read_bytes(),
    }
    # The hash in each address keeps a browser from mixing the files of two releases.
    entries = {
        name: {"path": f"runner/{name}?{hashlib.sha256(file).hexdigest()[:12]}", "bytes": len(file)}
        for name, file in python.items()
    }
    size = f"up to {sum(map(len, python.values())) / 1e6:.0f} MB"
    manifest = {"triton": pins.TRITON.version.removesuffix(".0"), "size": size, "files": entries}
    return {
        MANIFEST: f"window.tritonRunnerFiles = {json.dumps(manifest)};\n".encode(),
        "runner/LICENCES.txt": packages.licences.encode("utf-8-sig"),  # served with no charset
        **{f"runner/{name}": file for name, file in python.items()},
        **{f"runner/editor/{name}": file for name, file in packages.editor.items()},
    }
