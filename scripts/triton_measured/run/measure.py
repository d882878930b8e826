"""`triton-measured measure`: the timed cases on a reader's GPU, kept apart from results/."""

from triton_measured.records import storage
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.release import OWN_CARD
from triton_measured.records.results import Results, own_folder
from triton_measured.records.schema import Record, Runs
from triton_measured.run import work
from triton_measured.run.job import Job, Machine, Run


def measure(project: Project, names: list[str]) -> int:
    """The named topics, or else what this card has yet to time in those with a file to copy."""
    topics, mine = project.select_topics(names), Results(project, own_folder(project))
    if untimed := [name for name in names if not project.topics[name].cases]:
        raise ProjectError(f"{untimed[0]} has no timed case to measure")
    machine = Machine()
    environment, workers = machine.describe()
    if names:
        due = work.everything(topics, OWN_CARD)
    else:
        topics = [topic for topic in topics if any(s.role == "copy" for s in topic.snippets)]
        due = work.outstanding(mine, environment.name, topics, OWN_CARD)
    for topic in due:
        storage.require_replaceable(Runs, mine.path(environment.name, topic))
    listed = ", ".join(due) or "nothing new; name a topic to repeat it"
    print(f"Measuring on {environment.gpu}: {listed}", flush=True)
    failures = []

    def keep(record: Record) -> None:
        if record.snippets:
            mine.save(record)
            print(_progress(record), flush=True)

    def lose(run: Run, topic: str, why: str) -> None:
        failures.append(f"{topic}: {why.splitlines()[-1]}")
        print(failures[-1], flush=True)

    Job(project, workers, keep, lose).run([Run(machine, environment, OWN_CARD, due)])
    print(f"The records are in {mine.folder / environment.name}.")
    print("Next: `triton-measured serve` shows them in the lessons, and `report --mine` here.")
    return int(bool(failures))


def _progress(record: Record) -> str:
    lines = []
    for case in record.cases:
        absent = " and ".join(case.missing_rivals)
        lines.append(f"{case.name}: timed, without {absent}" if absent else f"{case.name}: timed")
    lines += [
        f"{check.case}: {path} {check.outcome}: {check.detail}"
        for path, evidence in record.snippets.items()
        for check in evidence.checks
        if check.outcome != "passed"
    ]
    return "\n".join(lines)
