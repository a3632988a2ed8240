"""What `check` said of each layer of a model."""

from flask import Blueprint, abort, render_template

from ...corpus.database.checks import checks, dispatches_of
from ..dispatches import dispatches_text, limits_text, short_name
from .context import reading

pages = Blueprint("models", __name__)


@pages.get("/models")
@pages.get("/models/<int:number>")
def model(number: int | None = None) -> str:
    """By default the latest."""
    with reading() as (_, connection):
        stored = checks(connection)
        shown = next((each for each in stored if number in (None, each.id)), None)
        if shown is None and number is not None:
            abort(404, f"There is no check {number}.")
        rows = dispatches_of(connection, shown.id) if shown else []
    texts = {"judged": dispatches_text(rows), "limits_text": limits_text, "short_name": short_name}
    return render_template("model.html", check=shown, checks=stored, rows=rows, **texts)
