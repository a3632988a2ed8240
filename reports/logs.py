"""The part of a log that is worth showing."""

_LINES = 14
_COLUMNS = 220


def excerpt(log: str) -> str:
    """The start, without the IR that follows a diagnostic."""
    kept: list[str] = []
    for line in log.splitlines():
        if "IR Dump" in line or "note: see current operation" in line or len(kept) == _LINES:
            break
        kept.append(line if len(line) <= _COLUMNS else f"{line[:_COLUMNS]} [...]")
    return "\n".join(kept)
