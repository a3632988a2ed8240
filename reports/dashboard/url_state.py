"""The selection of findings, as the URL holds it."""

from dataclasses import asdict, fields

from flask import request

from ...corpus.cases.explanation import Rank
from ...corpus.cases.outcomes import KINDS, Status
from ...corpus.database.queries import OPEN, Order, Selection
from ...generators.errors import UserError, unknown_name
from .context import MAX_ID

PAGE_SIZE = 50

_VALID = {"kind": KINDS, "impact": tuple(Rank), "status": (OPEN, *Status), "known": ("yes", "no"), "sort": tuple(Order)}


def selection_in_url() -> Selection:
    given = {each.name: value for each in fields(Selection) if (value := request.args.get(each.name, "").strip())}
    for name, valid in _VALID.items():
        if name in given and given[name] not in valid:
            raise unknown_name(name, given[name], map(str, valid))
    sort = Order(given.pop("sort", Order.SEVERITY))
    return Selection(**given, sort=sort)


def arguments_of(selection: Selection) -> dict[str, str]:
    """Without the defaults."""
    default = asdict(Selection())
    return {name: str(value) for name, value in asdict(selection).items() if value != default[name]}


def whole_number(text: str, what: str) -> int:
    digits = text.strip().removeprefix("#")
    if not (digits.isdecimal() and len(digits) < len(str(MAX_ID))):
        raise UserError(f"{text!r} is not the number of a {what}.")
    return int(digits)
