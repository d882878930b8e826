"""Which tests a change needs. The slow ones run only when something that they cover has changed."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = "scripts/triton_measured/"
PINS = ("pyproject.toml", "requirements", "scripts/setup")

THEME = ("docs/assets/", "docs/.theme/", "mkdocs.yml", f"{PACKAGE}pages/", "tests/site/")
IN_THE_PAGE = (
    *(f"{PACKAGE}{folder}/" for folder in ("browser", "runtime", "trace")),
    *("docs/practice/drivers/", "docs/practice/exercises/", "results/drivers.json"),
)
CHECKER = (f"{PACKAGE}verify/", f"{PACKAGE}trace/", "tests/snippets/")
OWN_KERNELS = (
    *(f"{PACKAGE}{folder}/" for folder in ("check", "testing", "trace")),
    *("results/own-kernels.json", "tests/testing/"),
)


def topics(*names):
    return tuple(f"snippets/{name}/" for name in names)


# How a slow test's name begins → how the paths that it covers begin. The first match counts, and
# a test with none, or with None, always runs. A name in braces is one of the test's parameters.
COVERS = {
    # A change to the checks changes the fingerprints in the record, and so the record.
    "snippets/test_cpu_evidence.py::test_checks": ("{folder}/", "{record}"),
    "snippets/test_mutants.py::test_every": (*topics("{topic}"), *CHECKER),
    "snippets/test_mutants.py::test_a_wrongly_wired": (*topics("llama"), *CHECKER),
    "snippets/test_mutants.py::test_a_fault": (*topics("integration"), *CHECKER),
    "snippets/test_prepared_launches.py": ("snippets/{path}",),
    "snippets/test_attention": topics("attention"),
    "snippets/test_linear_properties.py": topics(
        "matmul", "linear", "grouped_matmul", "fp8_matmul", "int4_matmul"
    ),
    "snippets/test_decode_properties.py": topics("decode"),
    "snippets/test_grouped_gradients.py": topics("grouped_matmul"),
    "snippets/test_moe_properties.py": topics("moe"),
    "snippets/test_scan_properties.py": topics("scan"),
    "optimizer/test_optimizer_properties.py": topics("optimizer"),
    "snippets/test_int4_waits.py": topics("int4_matmul"),
    "snippets/test_loss_properties.py": topics("cross_entropy", "swiglu"),
    "snippets/test_wide_loads.py": ("snippets/{path}",),
    "snippets/test_tiles_fit.py": topics("{topic}"),
    "snippets/test_contract.py::test_the_model": topics("llama"),
    "fine_tune/": (
        *topics("fine_tune", "cross_entropy", "rms_norm", "rotary", "swiglu"),
        *("snippets/attention/varlen_attention.py", "tests/fine_tune/"),
    ),
    "gluon/": (*topics("attention", "fp8_matmul"), "tests/gluon/"),
    "check/test_findings.py::test_no_fault_is_traced": (f"{PACKAGE}check/", f"{PACKAGE}trace/"),
    "check/test_gpu_scripts.py": (f"{PACKAGE}check/", f"{PACKAGE}trace/", "tests/check/"),
    "reference/test_error_words.py": ("docs/pitfalls/errors.md", "tests/reference/"),
    "runner/test_torch_stand_in.py": (f"{PACKAGE}browser/", "tests/runner/"),
    "exercises/test_exercises_with_torch.py::test_solutions": ("docs/practice/exercises/",),
    "exercises/test_exercise_commands.py::test_on": (f"{PACKAGE}exercises/", f"{PACKAGE}testing/"),
    "labs/": ("docs/practice/labs/", f"{PACKAGE}labs/", f"{PACKAGE}testing/", "tests/labs/"),
    "testing/test_own_record.py::test_the_record": None,
    "testing/test_own_record.py::test_the_lesson": (*OWN_KERNELS, "docs/model/entropy/"),
    "testing/test_own_record.py::test_the_table": (*OWN_KERNELS, *topics("pitfalls")),
    "testing/test_own_record.py::test_no_alarm": (f"{PACKAGE}testing/", *topics("{topic}")),
    "packaging/test_installed.py": ("scripts/wheel_hook.py", f"{PACKAGE}cli.py"),
    "site/test_every_page.py::test_a_page": ("docs/{source}", *THEME),
    "site/test_every_page.py::test_no_": None,
    "site/test_definition_search.py": ("docs/reference/", *THEME),
    "site/test_error_search.py": ("docs/pitfalls/errors.md", *THEME),
    "site/": (*THEME, *IN_THE_PAGE),
}


def changed_files(since):
    """Since that commit, or else since this branch left origin/main, or main. None without git."""

    def git(*words):
        return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, text=True).stdout

    if not (ROOT / ".git").exists():
        return None
    bases = [git("merge-base", "HEAD", name).strip() for name in ("origin/main", "main", "HEAD")]
    base = git("rev-parse", "--verify", "-q", since).strip() if since else next(filter(None, bases))
    if not base:
        raise ValueError(f"--since: git knows no commit {since!r}")
    listed = git("diff", "--name-only", "--no-renames", "-z", base)
    return (listed + git("ls-files", "--others", "--exclude-standard", "-z")).split("\0")[:-1]


def is_needed(test, parameters, changed):
    """`test` is its name as pytest prints it: tests/FILE::FUNCTION[PARAMETERS]."""
    matches = (paths for start, paths in COVERS.items() if test.startswith(f"tests/{start}"))
    if (paths := next(matches, None)) is None:
        return True
    covered = (test.partition("::")[0], *PINS, *(path.format(**parameters) for path in paths))
    return any(file.startswith(covered) for file in changed)
