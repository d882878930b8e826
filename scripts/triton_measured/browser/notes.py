"""What a run says about the things that the page only pretended to do."""

STAND_IN = "torch here is a small stand-in over NumPy, and its “cuda” is only a label."
NO_TIMES = "The page times nothing: each time is NaN, and perf_report’s benchmarks are skipped."
AUTOTUNED = "The autotuner ran each configuration once, timed none, and kept the first."
NOT_COMPILED = "Nothing was compiled: warmup’s counts of registers and shared memory are made up."

_added: dict[str, None] = {}


def add(note: str) -> None:
    _added[note] = None


def take() -> list[str]:
    """Those added since the last call, each once."""
    taken = list(_added)
    _added.clear()
    return taken
