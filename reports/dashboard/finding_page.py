"""One finding, and its files."""

import io
import shlex
import stat
import zipfile
from datetime import datetime
from typing import Any

from flask import Blueprint, Response, abort, render_template

from ...corpus.cases.reproducer import Reproducer, file_arguments
from ...corpus.cases.witness import Witness, witness_of
from ...corpus.database import queries
from ...corpus.database.similarity import similar_ids
from ...corpus.database.store import Store
from ...corpus.finding import Finding
from ...generators.errors import UserError
from ..facts import affected_rows, answer_rows, blame_text, cause_listings, explanation_rows
from ..logs import excerpt
from ..numbers import witness_rows
from .bits import bit_rows
from .context import MAX_ID, exported_files, reading
from .element_map import element_map
from .error_plot import error_plot
from .highlighting import listings_of
from .no_rounding import no_rounding
from .number_line import number_line
from .triage import notice
from .url_state import arguments_of, selection_in_url

pages = Blueprint("finding", __name__)

_PATH = f"/findings/<int(max={MAX_ID}):number>"


@pages.get(_PATH)
def page(number: int) -> str:
    selection = selection_in_url()
    with reading() as (store, connection):
        finding, original = _finding(store, number), store.original(number)
        case, witness = finding.reproducer, witness_of(finding.reproducer)
        ids = queries.selected_ids(connection, selection, including=number)
        position = ids.index(number)
        return render_template(
            "finding.html",
            finding=finding,
            row=queries.rows_of(connection, [number])[0],
            case=case,
            original=original,
            listings=listings_of(case),
            original_listings=listings_of(original),
            excerpt=excerpt(case.log),
            blame=blame_text(case),
            explanation=explanation_rows(case),
            cause_listings=cause_listings(case),
            affected=affected_rows(case),
            answers=answer_rows(case),
            commands=_commands(case),
            report=exported_files(finding)["report.md"].decode(),
            pictures=witness and _pictures(witness, case, original),
            no_rounding=witness and no_rounding(case, witness),
            rechecks=store.rechecks(number),
            events=store.history.of(number),
            similar=queries.rows_of(connection, similar_ids(connection, number)),
            duplicates=queries.duplicates_of(connection, number),
            arguments=arguments_of(selection),
            position=position,
            matches=len(ids),
            previous=ids[position - 1] if position else None,
            following=ids[position + 1] if position + 1 < len(ids) else None,
            notice=notice(store.history),
        )


@pages.get(f"{_PATH}.md")
def report(number: int) -> Response:
    with reading() as (store, _):
        return Response(exported_files(_finding(store, number))["report.md"], mimetype="text/plain")


@pages.get(f"{_PATH}.zip")
def archive(number: int) -> Response:
    """The folder that `lpfuzz export` writes."""
    with reading() as (store, _):
        finding = _finding(store, number)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for name, data in exported_files(finding).items():
            entry = zipfile.ZipInfo(
                f"finding-{number}/{name}", datetime.fromisoformat(finding.last_seen).timetuple()[:6]
            )
            entry.external_attr = (stat.S_IFREG | (0o755 if name == "run.sh" else 0o644)) << 16
            zipped.writestr(entry, data, zipfile.ZIP_DEFLATED)
    headers = {"Content-Disposition": f"attachment; filename=finding-{number}.zip"}
    return Response(content.getvalue(), mimetype="application/zip", headers=headers)


def _finding(store: Store, number: int) -> Finding:
    try:
        store.history.triage(number)
    except UserError:
        abort(404, f"There is no finding {number}.")
    return store.finding(number)


def _commands(case: Reproducer) -> list[str]:
    files = file_arguments(case.inputs, len(case.results))
    runs = ([*runner.command, *files] for runner in case.recipe.runners[:1] if not case.recipe.driver)
    return [shlex.join(each) for each in (case.recipe.compile_command, *runs)]


def _pictures(witness: Witness, case: Reproducer, original: Reproducer) -> dict[str, Any]:
    """Reduction mostly leaves one element, so the pictures of many also draw on the original."""
    cases = {"reduced": case, "original": original}
    maps = {name: found for name, each in cases.items() if (found := element_map(each))}
    plots = {name: found for name, each in cases.items() if (found := error_plot(each, case.ops))}
    return {
        "rows": witness_rows(witness),
        "bits": bit_rows(witness),
        "line": number_line(witness),
        "maps": maps,
        "plot": max(plots.items(), key=lambda each: each[1].elements, default=None),
    }
