"""The list of findings."""

import json
import math
from sqlite3 import Connection

from flask import Blueprint, redirect, render_template, request
from werkzeug import Response

from ...corpus.cases.outcomes import OPEN_STATUSES
from ...corpus.database import queries
from ...corpus.database.campaign_records import latest_campaign
from .context import is_static, link, reading
from .morning import morning
from .triage import notice
from .url_state import PAGE_SIZE, arguments_of, selection_in_url, whole_number

pages = Blueprint("list", __name__)


@pages.get("/")
def findings() -> str | Response:
    selection = selection_in_url()
    arguments = arguments_of(selection)
    with reading() as (store, connection):
        if "at" in request.args:
            # Triage moves findings from page to page, so a link names the finding that it leads to.
            number = whole_number(request.args["at"], "finding")
            ids = queries.selected_ids(connection, selection, including=number)
            page = ids.index(number) // PAGE_SIZE + 1 if number in ids else 1
            return redirect(f"{link('list.findings', page=page if page > 1 else None, **arguments)}#finding-{number}")
        ids = queries.selected_ids(connection, selection)
        last_page = max(1, math.ceil(len(ids) / PAGE_SIZE))
        # Triage can empty the last page.
        page = min(max(1, whole_number(request.args.get("page") or "1", "page")), last_page)
        start, counts = (page - 1) * PAGE_SIZE, queries.status_counts(connection, selection)
        latest, said = latest_campaign(connection), notice(store.history)
        return render_template(
            "findings.html",
            # A file cannot be asked for a selection, so it holds every row and its script selects.
            rows=queries.rows_of(connection, ids if is_static() else ids[start : start + PAGE_SIZE]),
            changed=queries.rows_of(connection, said.findings if said else ()),
            morning=morning(connection, latest) if latest and not arguments and page == 1 else None,
            selection=selection,
            arguments=arguments,
            choices=queries.choices(connection),
            orders=list(queries.Order),
            counts={"": counts.total(), queries.OPEN: sum(counts[each] for each in OPEN_STATUSES), **counts},
            matches=len(ids),
            total=store.count_findings(),
            start=start,
            previous=ids[start - 1] if start else None,
            following=ids[start + PAGE_SIZE] if page < last_page else None,
            latest=latest,
            notice=said,
        )


@pages.get("/findings.js")
def script() -> Response:
    """What the static site selects by. A page on disk can load a script, but no JSON."""
    with reading() as (_, connection):
        known = {"pageSize": PAGE_SIZE, "openStatuses": list(OPEN_STATUSES), "findings": _selectable(connection)}
    return Response(f"const SITE = {json.dumps(known)};\n", mimetype="text/javascript")


def _selectable(connection: Connection) -> list[dict[str, object]]:
    releases, places = queries.releases(connection), queries.places_hit(connection)
    return [
        {
            "id": row.id,
            "kind": row.kind,
            "impact": row.rank,
            "status": row.status,
            "places": places[row.id],
            "type": [*row.types, *row.families],
            "op": row.ops,
            "release": releases[row.id],
            "campaign": str(row.campaign_id),
            "known": "yes" if row.known_as else "no",
            "hits": sum(row.hits.values()),
            "title": row.title,
            "note": row.triage.note,
            "first": row.first_seen,
            "last": row.last_seen,
        }
        for row in queries.rows_of(connection, queries.selected_ids(connection, queries.Selection()))
    ]
