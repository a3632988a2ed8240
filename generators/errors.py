"""The errors that users are meant to read. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Bad usage or bad input."""


class MachineError(RuntimeError):
    """This machine lacks something."""


def unknown_name(what: str, name: str, valid: Iterable[str], aliases: Iterable[str] = ()) -> UserError:
    """The error for a mistyped name, with the nearest valid one."""
    names = list(valid)
    by_lower_case = {each.lower(): each for each in [*aliases, *names]}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.4)
    hint = f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
    return UserError(f"Unknown {what} {name!r}.{hint} Valid: {', '.join(names)}.")
