"""Units of size and time, and parsers for amounts such as `1.5GB` and `7d`."""

import re
from collections.abc import Mapping

from hygiene_tui.core.errors import UsageError

BLOCK = 512  # bytes in each of a file's `st_blocks`
MB = 10**6
GB = 10**9
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_SIZES = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_AGES = {
    name: seconds
    for names, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", MINUTE),
        ("h hr hrs hour hours", HOUR),
        ("d day days", DAY),
        ("w wk wks week weeks", 7 * DAY),
    )
    for name in names.split()
}
_AMOUNT = re.compile(r"\s*([0-9]{0,18})(?:\.([0-9]{1,18}))?\s*([a-z]*)\s*")


def parse_size(text: object) -> int:
    """Return bytes, or raise UsageError. `GB` is decimal, as in `df -H`; `GiB` is binary."""
    numerator, denominator = _fraction(text, _SIZES, "size", '"100GB" or "1.5TiB"')
    return numerator // denominator


def parse_age(text: object) -> float:
    """Return seconds, or raise UsageError."""
    numerator, denominator = _fraction(text, _AGES, "age", '"7d", "12h" or "30min"')
    return numerator / denominator


def parse_limit(text: object) -> float:
    """Return the seconds past which things are deleted. Refuses `3m`, which could mean months."""
    seconds = parse_age(text)
    if str(text).strip().lower().endswith("m"):
        raise UsageError(f'{repr(text)[:40]} could be minutes or months; write it like "30min" or "90d"')
    return seconds


def _fraction(text: object, units: Mapping[str, int], what: str, examples: str) -> tuple[int, int]:
    """Return the amount as an exact fraction, so that 1.1GB is not a byte short."""
    shown = repr(text)[:40]
    match = _AMOUNT.fullmatch(str(text).lower())
    if not match or not (match[1] or match[2]):
        raise UsageError(f"{shown} is not a valid {what}; write it like {examples}")
    whole, decimals, unit = match[1], match[2] or "", match[3]
    if unit not in units:
        fault = "an unknown unit" if unit else "no unit"
        raise UsageError(f"the {what} {shown} has {fault}; write it like {examples}")
    return int(whole + decimals) * units[unit], 10 ** len(decimals)
