"""The requests that write. Each sends the browser back to where it was, with a notice of what was done."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from flask import Blueprint, redirect, request
from werkzeug import Response

from ...corpus.cases.outcomes import Status
from ...corpus.database.history import History
from ...generators.errors import UserError, unknown_name
from .context import open_store
from .url_state import whole_number

pages = Blueprint("triage", __name__)

_OWN_PAGE = re.compile(r"/(findings/[0-9]+)?")
_NOTICE_ARGUMENTS = ("marked", "undone")
_AND = " and "


@dataclass(frozen=True)
class Notice:
    text: str
    findings: tuple[int, ...] = ()
    change: int | None = None
    """What its button would undo."""


@pages.post("/mark")
def mark() -> Response:
    """A field that is absent stays as it is.

    The list's form does not show what it would replace. So there an empty field stays too, and a note is added.
    """
    form, is_from_list = request.form, "several" in request.form
    ids = [whole_number(each, "finding") for each in form.getlist("id")]
    if not ids:
        raise UserError("Select the findings to mark first.")
    texts = {name: _text(form[name]) for name in ("note", "url", "former_note") if name in form}
    if is_from_list:
        texts = {name: text for name, text in texts.items() if text}
    status = _status(form.get("status", ""))
    original = form.get("duplicate_of", "").strip() if status in (None, Status.DUPLICATE) else ""
    if status is Status.DUPLICATE and not original:
        raise UserError("Give the number of the finding that it duplicates.")
    duplicate_of = whole_number(original, "finding") if original else None
    with open_store() as store, store.transaction():
        notes = {_text(store.history.triage(each).note) for each in ids}
        if "former_note" in texts and notes != {texts["former_note"]}:
            raise UserError("The note was changed elsewhere, so yours is not saved. Copy it, and reload the page.")
        change = store.history.mark(ids, status, texts.get("note"), texts.get("url"), duplicate_of, is_from_list)
    return _back(marked=change or 0)


@pages.post("/undo")
def undo() -> Response:
    """The pages always name the change. Without one it is the latest mark, whoever made it."""
    change = request.form.get("change")
    with open_store() as store, store.transaction():
        undoing = store.history.undo(whole_number(change, "change") if change else None)
    return _back(undone=undoing)


def notice(history: History) -> Notice | None:
    """The URL holds only numbers, so a link cannot put words on the page."""
    name = next((each for each in _NOTICE_ARGUMENTS if each in request.args), None)
    if name is None:
        return None
    change = whole_number(request.args[name], "change")
    if not (events := history.standing(change)):
        return Notice("Nothing changed.")
    ids = tuple(event.finding_id for event in events)
    subject = f"Finding {ids[0]} is" if len(ids) == 1 else f"{len(ids):,} findings are"
    text = f"{subject} {' or '.join(dict.fromkeys(event.after.status for event in events))}"
    edited = [
        label
        for field, label in (("note", "note"), ("url", "link"))
        if any(getattr(event.before, field) != getattr(event.after, field) for event in events)
    ]
    if name == "undone":
        return Notice(f"Undone. {text}{f', with the former {_AND.join(edited)}' if edited else ' again'}.", ids)
    return Notice(f"Saved{f' the {_AND.join(edited)}' * bool(edited)}. {text}.", ids, change)


def _text(typed: str) -> str:
    return typed.replace("\r\n", "\n").strip()


def _status(name: str) -> Status | None:
    if name and name not in list(Status):
        raise unknown_name("status", name, map(str, Status))
    return Status(name) if name else None


def _back(**outcome: int) -> Response:
    path, _, query = request.form.get("back", "").partition("?")
    arguments = [(name, value) for name, value in parse_qsl(query) if name not in _NOTICE_ARGUMENTS]
    return redirect(f"{path if _OWN_PAGE.fullmatch(path) else '/'}?{urlencode([*arguments, *outcome.items()])}", 303)
