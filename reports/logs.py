"""The part of a log that is worth showing."""

import re

_OUTER_FRAMES = re.compile(r"^(Traceback .*\n)(?:  File .*\n(?:    .*\n)*)+(?=  File )", re.M)
_LINES = 14
_COLUMNS = 220


def excerpt(log: str) -> str:
    """The start, without the IR that follows a diagnostic. Of a Python traceback, only the innermost frame."""
    kept: list[str] = []
    for line in _OUTER_FRAMES.sub(r"\1  [...]\n", log).splitlines():
        if "IR Dump" in line or "see current operation" in line or len(kept) == _LINES:
            break
        kept.append(line if len(line) <= _COLUMNS else f"{line[:_COLUMNS]} [...]")
    return "\n".join(kept)
