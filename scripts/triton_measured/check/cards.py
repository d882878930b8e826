"""The cards that `--target` can name."""

from typing import NamedTuple

from triton_measured.verify.targets import TARGETS, Target

CARDS = TARGETS | {
    "sm_89": Target("sm_89", "RTX 4090", (8, 9), 128, 99 * 1024),
    "sm_120": Target("sm_120", "RTX 5090", (12, 0), 170, 99 * 1024),
}
USUAL = ("sm_80", "sm_86", "sm_90", "sm_100")
SEEN_BY_DEFAULT = "sm_90"  # by a script that asks
TENSOR_MEMORY_COLUMNS = 512  # on the cards that have any


class Sizes(NamedTuple):
    """What only a script asks about."""

    memory_gib: int
    l2_mib: int
    threads_per_multiprocessor: int


SIZES = {
    "sm_80": Sizes(80, 40, 2048),
    "sm_86": Sizes(24, 6, 1536),
    "sm_89": Sizes(24, 72, 1536),
    "sm_90": Sizes(80, 50, 2048),
    "sm_100": Sizes(180, 126, 2048),
    "sm_120": Sizes(32, 96, 1536),
    "gfx942": Sizes(192, 4, 2048),
}


def named(targets: list[str]) -> str:
    """Such as "A100 (sm_80) and H100 (sm_90)"."""
    return listed([f"{CARDS[target].card} ({target})" for target in targets])


def listed(words: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
