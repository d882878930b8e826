"""Running a lab in a real Jupyter kernel with no GPU in sight, and storing what it prints."""

import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from traitlets.config import Config

from triton_measured.records.errors import ProjectError
from triton_measured.tritons import environment

RECORDED_ON = "3.9"
CELL_TIME_OUT_S = 300


def execute(notebook: NotebookNode, version: str) -> None:
    """Fill in the outputs. It runs in an empty folder, and has to choose the interpreter itself."""
    variables = environment(version, interpret=False) | {"CUDA_VISIBLE_DEVICES": ""}
    del variables["TRITON_INTERPRET"], variables["TRITON_DEFAULT_FP_FUSION"]
    with tempfile.TemporaryDirectory() as folder:
        no_ports = Config(KernelManager={"transport": "ipc", "ip": f"{folder}/kernel"})
        client = NotebookClient(notebook, config=no_ports, timeout=CELL_TIME_OUT_S)
        client.record_timing, client.coalesce_streams = False, True
        client.execute(cwd=folder, env=variables | {"IPYTHONDIR": folder})


def record(lab: Path) -> None:
    """Store the outputs in the notebook. A lab that fails or warns is left as it was."""
    notebook = nbformat.read(lab, as_version=4)
    try:
        execute(notebook, RECORDED_ON)
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        raise ProjectError(f"{lab.name} failed:\n{error}") from error
    for number, cell in enumerate(notebook.cells, 1):
        for output in cell.get("outputs", []):
            if output.get("name") != "stdout":  # a warning, for one, would hold a path
                raise ProjectError(f"{lab.name}, cell {number}: only print is stored, not {output}")
    notebook.metadata.language_info = {"name": "python"}  # and not this machine's version of it
    nbformat.write(notebook, lab)
