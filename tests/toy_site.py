"""The toy project with the real theme and a lesson that uses every directive."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from toy_project import CASE, Toy, timing
from triton_measured.records.project import Project
from triton_measured.records.release import CPU_ENVIRONMENTS
from triton_measured.records.schema import Check, Record

KERNEL = "snippets/scale/double.py"

ORDER = """
nav: [index.md, course, lessons/double.md, last.md]
extra:
  parts:
    Basics: Where to start.
    Advanced: Where to go on.
"""

LESSON = """\
---
read_first: [index.md]
related: [../index.md]
---
# Doubling

It takes {= time("double-1m", "double") =} µs and {? wins("double-1m", "double") :: is ahead ?},
at $2n$ bytes.

::: code double BLOCK double highlight=BLOCK
::: diff double triple
::: code triple.cu body
::: output double
::: table double-1m
::: cases double
::: chart scale "Elements"
::: evidence double
::: file no_mask

```sh
python double.py
```
"""

SWEEP = [
    replace(
        CASE,
        name=f"double-{size}",
        sweep="Elements",
        size=size,
        snippets={"scale/double.py": timing(time_us)},
    )
    for size, time_us in ((1024, 40.0), (32768, 12.1), (1048576, 8.0))
]


def with_evidence(record: Record, **changes: object) -> Record:
    snippets = {path: replace(found, **changes) for path, found in record.snippets.items()}
    return replace(record, snippets=snippets)


def add_site(toy: Toy) -> Toy:
    real = Project.locate().root
    for folder in ("docs/assets", "docs/.theme"):
        shutil.copytree(real / folder, toy.root / folder)
    config = (real / "mkdocs.yml").read_text(encoding="utf-8")
    toy.write("mkdocs.yml", re.sub(r"(?m)^(nav|extra):\n(  .*\n)+", "", config) + ORDER)
    toy.write("docs/index.md", "# Home\n")
    toy.write("docs/last.md", "# The end\n")
    toy.write("docs/lessons/double.md", LESSON)
    toy.edit("snippets/scale/triple.cu", "float triple", "// region: body\nfloat triple")
    toy.edit("snippets/scale/triple.cu", "}\n", "}\n// endregion\n")

    toy.save(replace(toy.measure(), cases=[CASE, *SWEEP]))
    checks = [
        Check("interpreted", "ragged", "passed"),
        Check("interpreted", "strided", "refused", "x must be contiguous"),
        Check("compiled", "sm_90", "passed"),
        Check("compiled", "gfx942", "skipped", "needs Hopper"),
    ]
    for environment in CPU_ENVIRONMENTS:
        record = toy.measure("scale", environment)
        toy.save(with_evidence(record, checks=checks, output=f"printed on {environment}\n"))
    return toy


def add_lesson(toy: Toy, name: str, part: str, order: object, text: str) -> None:
    toy.write(f"docs/{name}.md", f"---\npart: {part}\norder: {order}\n---\n{text}")


def lesson_html(site: Path) -> str:
    return (site / "lessons/double/index.html").read_text(encoding="utf-8")
