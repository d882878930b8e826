"""The figures in README.md. No build reads that file, so a command writes them into it."""

import re

from triton_measured.evidence import storage
from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.project import Project
from triton_measured.evidence.source import read_source
from triton_measured.pages.captions import provenance_of_all
from triton_measured.pages.measurements import Measurements, Withheld
from triton_measured.pages.standings import Score, Standing, gallery_files, standing

_BLOCK = re.compile(
    r"(?s)<!-- figures: (?P<names>[^\n]*) -->\n(?P<body>.*?)<!-- end of figures -->"
)


def regenerated(project: Project) -> str:
    """README.md as it should be. Raises `Withheld` unless the gallery is freshly timed."""
    text = read_source(project.root / "README.md")
    if not (block := _BLOCK.search(text)):
        raise ProjectError("README.md needs <!-- figures: SNIPPET… --> and <!-- end of figures -->")
    measurements = Measurements(project)
    measurements.require_sound_records()
    figures = _figures(measurements, block["names"].split())
    return text[: block.start("body")] + figures + text[block.end("body") :]


def update(project: Project) -> str:
    """Rewrite the figures, and say what happened."""
    if project.is_bundled:
        raise ProjectError("an installed copy of the project has no README.md; run this in a clone")
    file = project.root / "README.md"
    try:
        text = regenerated(project)
    except Withheld as gap:
        raise ProjectError(f"left README.md as it was: {gap} Run scripts/gpu-ci.") from gap
    if text == read_source(file):
        return "README.md is up to date"
    storage.write_whole(file, text)
    return "wrote README.md"


def _figures(measurements: Measurements, names: list[str]) -> str:
    project = measurements.project
    mains = [standing(measurements, file).main for file in gallery_files(project)]
    wins, ties, losses = (sum(s.verdict == word for s in mains) for word in ("win", "tie", "loss"))
    lines = [
        "",
        "| File | Main case | Speed over the fastest rival | In its worst case |",
        "|---|---|---|---|",
        *(_row(standing(measurements, project.find_snippet(name))) for name in names),
        "",
        f"Main cases of all {len(mains)} files: {wins} won, {ties} tied, {losses} lost.",
        provenance_of_all(score.measured.record for score in mains),
        "",
    ]
    return "".join(f"{line}\n" for line in lines)


def _row(result: Standing) -> str:
    link = f"[{result.snippet.file.name}](snippets/{result.snippet.path})"
    cells = [link, _plain(result.main.label), _against(result.main), _against(result.worst)]
    return f"| {' | '.join(cells)} |"


def _against(score: Score) -> str:
    return f"{score.ratio} {_plain(score.rival_name)}" + " (a tie)" * (score.verdict == "tie")


def _plain(words: str) -> str:
    return re.sub(r"[\\|<>\[\]*_`&]", r"\\\g<0>", words)
