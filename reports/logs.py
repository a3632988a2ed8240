"""The part of a log that is worth showing."""

import re

_OUTER_FRAMES = re.compile(r"^(Traceback .*\n)(?:  File .*\n(?:    .*\n)*)+(?=  File )", re.M)
# A pass that fails without a word has its IR printed before the first diagnostic.
_LEADING_DUMPS = re.compile(r"\A// -----// IR Dump (?:.*\n)+?(?=.*\berror: )")
_LINES = 14
_COLUMNS = 220


def excerpt(log: str) -> str:
    """The start, without the IR around the first diagnostic. Of a Python traceback, only the innermost frame."""
    kept: list[str] = []
    for line in _OUTER_FRAMES.sub(r"\1  [...]\n", _LEADING_DUMPS.sub("", log)).splitlines():
        if "IR Dump" in line or "see current operation" in line or len(kept) == _LINES:
            break
        kept.append(line if len(line) <= _COLUMNS else f"{line[:_COLUMNS]} [...]")
    return "\n".join(kept)
