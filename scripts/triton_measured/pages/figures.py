"""Typesetting numbers."""

import re

from triton_measured.records.errors import ProjectError

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def typeset(value: float | str, spec: str = "") -> str:
    """Apply a Python format. With none, counts stay exact and other numbers get three digits."""
    try:
        text = format(value, spec or _default_spec(value))
    except ValueError as error:
        raise ProjectError(f"cannot format {value!r} as {spec!r}: {error}") from error
    if isinstance(value, str):
        return text
    if not spec and isinstance(value, float) and abs(value) >= 1000:
        text = f"{float(f'{value:.3g}'):,.0f}"
    if match := re.fullmatch(r"(.*\d)[eE]([+-]\d+)", text):
        text = f"{match[1]}×10{superscript(int(match[2]))}" if value else "0"
    if not re.search("[1-9]|inf", text):
        text = text.replace("-", "")  # rounded to zero
    return text.replace("-", "−")


def _default_spec(value: float | str) -> str:
    if isinstance(value, str):
        return ""
    if isinstance(value, int) or value == 0:
        return ",.0f"
    exponent = int(f"{value:.2e}".partition("e")[2])  # after rounding: 9.996 counts as 10.0
    return ".2e" if exponent < -3 else f",.{max(0, 2 - exponent)}f"


def superscript(exponent: int) -> str:
    return str(exponent).translate(_SUPERSCRIPTS)


def duration(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= size:
            return f"{typeset(microseconds / size)}\u00a0{unit}"
    return f"{typeset(float(microseconds))}\u00a0µs"


def memory(mib: float) -> str:
    if 0 < mib < 1:
        # A record keeps thousandths of a MiB, so two whole KiB can fit it. Sizes tend to be even.
        even = 2 * round(mib * 512)
        return f"{even if round(even / 1024, 3) == mib else round(mib * 1024):,}\u00a0KiB"
    return f"{mib:,.0f}\u00a0MiB" if mib >= 10 else f"{mib:.2g}\u00a0MiB"


def relative_error(error: float) -> str:
    return typeset(error, ".1e")
