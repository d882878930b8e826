"""The outcome of a check, as the command prints it."""

import linecache
import textwrap
from collections import Counter
from pathlib import Path

from triton_measured.check.cards import listed, named
from triton_measured.check.findings import Finding, Summary

LOCAL_SITE = "http://127.0.0.1:8000/"
WIDTH = 80
_INDENT = " " * 4


def describe(outcome: Summary, site: str = LOCAL_SITE) -> str:
    ending = [*_coverage(outcome), _verdict(outcome)]
    if outcome.findings and site == LOCAL_SITE:
        ending.insert(0, "The links work while `triton-measured serve` runs.")
    paragraphs = [_finding(finding, site) for finding in outcome.findings]
    paragraphs.append("\n".join(textwrap.fill(line, WIDTH) for line in ending))
    return "\n" + "\n\n".join(paragraphs)


def _finding(finding: Finding, site: str) -> str:
    file, line = finding.place
    path = Path(file)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    details = [f"| {code}"] if (code := linecache.getline(file, line).strip()) else []
    details += textwrap.wrap(
        finding.message, WIDTH - len(_INDENT), break_long_words=False, break_on_hyphens=False
    )
    details.append(f"{site.rstrip('/')}/{finding.page}")
    heading = f"{shown}{f':{line}' if line else ''}: {finding.level}: {finding.kind}"
    return "\n".join([heading, *(_INDENT + detail for detail in details)])


def _coverage(outcome: Summary) -> list[str]:
    if not outcome.launches:
        return ["No kernel was traced or compiled."]
    versions = _count(outcome.versions, "version", "versions")
    partial = f", and {outcome.sampled:,} only in part" if outcome.sampled else ""
    lines = [
        f"Traced {outcome.traced:,} of {_count(outcome.launches, 'launch', 'launches')}{partial}.",
        f"Compiled {outcome.compiled} of {versions} for {listed(outcome.targets)}.",
    ]
    if outcome.has_benchmark:
        lines.insert(0, "Benchmarks ran once, at their first size, and nothing was timed.")
    if outcome.pretended:
        lines.insert(0, f"The script ran on the CPU, and saw a pretend {named(outcome.pretended)}.")
    return lines


def _verdict(outcome: Summary) -> str:
    levels = Counter(finding.level for finding in outcome.findings)
    if levels["fault"]:
        parts = [f"{_count(levels['fault'], 'fault', 'faults')}."]
    else:
        parts = [] if levels["not checked"] else ["No fault found on these inputs."]
    if levels["not checked"]:
        parts.append("The check is incomplete.")
    if levels["advice"]:
        parts.append(f"{_count(levels['advice'], 'piece', 'pieces')} of advice.")
    if outcome.allowed:
        parts.append(f"{_count(len(outcome.allowed), 'finding', 'findings')} allowed by a comment.")
    return " ".join(parts)


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
