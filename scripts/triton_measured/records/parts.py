"""The names of the parts of a snippet's evidence. Each is measured, and goes stale, by itself."""

CPU_CHECKS, GPU_CHECKS, MEMCHECK = CHECKS = "CPU checks", "checks", "memcheck"
FIRST_CALL, RECORDINGS = "first call", "recordings"


def case(name: str) -> str:
    return f"timed case {name}"


def benchmark(name: str) -> str:
    return f"benchmark {name}"


def experiment(name: str) -> str:
    return f"experiment {name}"
