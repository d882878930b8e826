"""From what the compiler made of each job on each card, to findings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from triton_measured.check import links
from triton_measured.check.cards import CARDS, listed, named
from triton_measured.check.findings import Built, Finding, Job, Level, Load, Ran

ByCard = dict[str, Built]


def judge(
    jobs: list[Job], runs: list[Ran], built: dict[int, ByCard], needs_all: bool
) -> Iterator[Finding]:
    loads: dict[int | None, list[Load]] = defaultdict(list)
    for run in runs:
        loads[run.job] += run.loads
        cards = built[run.job] if run.job is not None else {}
        if run.failure and not (cards and all(map(_is_rejected, cards.values()))):
            yield run.failure

    choices: dict[str | int, list[Job]] = defaultdict(list)
    for job in jobs:
        choices[job.choice or job.number].append(job)
    for rivals in choices.values():
        yield from _failures({job: built[job.number] for job in rivals}, needs_all)
    for job in jobs:
        usable = {card: b for card, b in built[job.number].items() if _runs_on(card, b)}
        yield from _missing_allocator(job, usable)
        yield from _spills(job, usable)
        yield from _narrow_loads(job, usable, loads[job.number])


def _is_rejected(built: Built) -> bool:
    return built.refusal is not None and built.refusal.level == "fault"


def _is_too_big(card: str, built: Built) -> bool:
    return built.shared_bytes > CARDS[card].shared_bytes


def _runs_on(card: str, built: Built) -> bool:
    return not built.refusal and not _is_too_big(card, built)


def _failures(rivals: dict[Job, ByCard], needs_all: bool) -> Iterator[Finding]:
    """For one launch, or for the configurations of which an autotuner needs only one to work."""
    cards = list(next(iter(rivals.values())))

    def fails_on(card: str) -> bool:
        results = [by_card[card] for by_card in rivals.values()]
        is_fatal = any(_is_rejected(b) and not b.is_skippable for b in results)
        return is_fatal or all(_is_rejected(b) or _is_too_big(card, b) for b in results)

    failing = [card for card in cards if fails_on(card)]
    working = [card for card in cards if card not in failing]
    level: Level = "fault" if needs_all or not working else "advice"
    elsewhere = f" It works on {named(working)}." if working else ""
    sizes: dict[str, int] = {}
    for job, by_card in rivals.items():
        refusing: dict[Finding, list[str]] = defaultdict(list)
        for card, built in by_card.items():
            if built.refusal and not _is_rejected(built):
                yield built.refusal
            elif built.refusal and card in failing:
                refusing[built.refusal].append(card)
            elif card in failing and _is_too_big(card, built):
                sizes[card] = min(built.shared_bytes, sizes.get(card, built.shared_bytes))
        for refusal, refusers in refusing.items():
            is_general = refusers == cards and refusal.kind == "compiler"
            where = "" if is_general else f" for {named(refusers)}"
            verb = "compile" if refusal.kind == "compiler" else "load"
            message = f"{_title(job)} does not {verb}{where}: {refusal.message}{elsewhere}"
            yield replace(refusal, level=level, message=message)
    if sizes:
        needs = [
            f"{size:,} bytes on {named([card])}, which allows {CARDS[card].shared_bytes:,}"
            for card, size in sizes.items()
        ]
        who = f"The smallest configuration of {job.kernel}" if len(rivals) > 1 else _title(job)
        message = f"{who} needs too much shared memory: {'; '.join(needs)}.{elsewhere}"
        yield Finding(level, "shared-memory", job.place, message, links.SHARED_MEMORY)


def _missing_allocator(job: Job, usable: ByCard) -> Iterator[Finding]:
    needing = [card for card, built in usable.items() if built.needs_allocator]
    if needing and not job.has_allocator:
        message = (
            f"On {named(needing)} this launch raises an error. {job.kernel} needs scratch memory, "
            "as tl.make_tensor_descriptor does, and nothing has called triton.set_allocator."
        )
        yield Finding("fault", "allocator", job.place, message, links.NO_ALLOCATOR)


def _spills(job: Job, usable: ByCard) -> Iterator[Finding]:
    if spilling := [card for card, built in usable.items() if built.spilled_bytes]:
        most = max(built.spilled_bytes for built in usable.values())
        message = (
            f"{_title(job)} runs out of registers on {named(spilling)}, and each thread spills up "
            f"to {most:,} bytes to memory. Try smaller blocks or more warps."
        )
        yield Finding("advice", "spills", job.place, message, links.SPILLS)


def _narrow_loads(job: Job, usable: ByCard, loads: list[Load]) -> Iterator[Finding]:
    """The first load that the compiler made narrower than its addresses allowed."""
    for card, built in usable.items():
        for load in loads:
            per_thread = load.elements // (built.warps * CARDS[card].warp_size)
            possible = load.itemsize * min(load.run, per_thread)
            actual = _width(load, loads, built)
            if load.itemsize <= actual < possible:
                cause = f" Here {listed(list(job.obstacles))}." if job.obstacles else ""
                message = (
                    f"Each thread loads {actual} bytes at a time, where these addresses would "
                    f"allow {possible}. The compiler cannot prove that they are aligned and that "
                    f"the mask keeps them together.{cause}"
                )
                yield Finding("advice", "vector-loads", load.place, message, links.VECTOR_LOADS)
                return


def _width(load: Load, loads: list[Load], built: Built) -> int:
    """A load that is always masked may be only a ragged tail. It goes by its tensor's widest."""
    if load.is_unmasked and (own := load.lines & built.load_widths.keys()):
        return max(built.load_widths[line] for line in own)
    lines = {line for other in loads if other.tensor == load.tensor for line in other.lines}
    # An instruction with no line might be this load. AMD's have none.
    return max(built.load_widths.get(line, 0) for line in (*lines, None))


def _title(job: Job) -> str:
    return f"{job.kernel}({job.settings})" if job.settings else job.kernel
