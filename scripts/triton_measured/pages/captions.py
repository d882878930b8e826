"""The words that say where a figure's numbers come from."""

from collections.abc import Iterable

from triton_measured.records.clocks import CLOCKS, Clock
from triton_measured.records.schema import Record


def tie_rule(clocks: Iterable[Clock] = CLOCKS) -> str:
    margins = " or ".join(f"{clock.margin:.0%} {clock.name}" for clock in clocks)
    return f"A difference of up to {margins} is a tie."


def provenance(record: Record) -> str:
    return provenance_of_all([record])


def provenance_of_all(records: Iterable[Record]) -> str:
    """As `provenance`, with the span of days where one machine made several runs."""
    days: dict[str, set[str]] = {}
    for record in records:
        days.setdefault(_machine(record), set()).update(filter(None, [day(record)]))
    return " ".join(
        ", ".join(filter(None, [machine, _span(sorted(dates))])) + "."
        for machine, dates in days.items()
    )


def _machine(record: Record) -> str:
    environment = record.environment
    return ", ".join(filter(None, [environment.gpu, f"Triton {environment.libraries['triton']}"]))


def _span(days: list[str]) -> str:
    return " to ".join(dict.fromkeys(days[:1] + days[-1:]))


def day(record: Record) -> str:
    return (record.date or "").partition("T")[0].replace("-", "\u2011")  # hyphens that do not break
