"""Puts the pages together."""

import sqlite3
from datetime import datetime
from pathlib import Path

from flask import Flask, render_template
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from ...corpus.cases.outcomes import Status
from ...corpus.database.history import is_web_link
from ...corpus.database.renaming import rename_findings
from ...corpus.database.store import Store
from ...corpus.profile import Profiles
from ...generators.errors import MachineError, UserError
from ..default_database import db_argument
from ..numbers import counted
from . import campaign_pages, coverage_page, finding_page, guard, list_page, model_pages, triage
from .charts import duration
from .context import asset, link

_MAX_REQUEST_BYTES = 1 << 18
_ASSET_SECONDS = 86400


def create_app(database: Path, profiles: Profiles, is_static: bool = False) -> Flask:
    """A missing, foreign or newer database is refused here, before anything is served or written."""
    with Store(database) as store:
        rename_findings(store, profiles)
    app = Flask(__name__)
    app.config.update(DATABASE=database, PROFILES=profiles, IS_STATIC=is_static, MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES)
    app.config["SEND_FILE_MAX_AGE_DEFAULT"] = _ASSET_SECONDS
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.globals.update(
        link=link, asset=asset, is_static=is_static, database=database.name, statuses=list(Status)
    )
    app.jinja_env.filters.update(counted=counted, number="{:,}".format, duration=duration, moment=_moment)
    app.jinja_env.globals["db_option"] = db_argument(database)
    app.jinja_env.tests.update(web_link=is_web_link)
    app.before_request(guard.check_request)
    app.after_request(guard.add_headers)
    for module in (
        list_page,
        finding_page,
        campaign_pages,
        coverage_page,
        model_pages,
        *([] if is_static else [triage]),
    ):
        app.register_blueprint(module.pages)
    if is_static:
        # The command reports what went wrong, so that no error page is written in place of a finding.
        app.config["PROPAGATE_EXCEPTIONS"] = True
    else:
        for kind in (HTTPException, UserError, MachineError, sqlite3.DatabaseError):
            app.register_error_handler(kind, _problem)
    return app


def _problem(error: Exception) -> tuple[str, int]:
    if isinstance(error, HTTPException):
        message, status = error.description, error.code or 500
    elif isinstance(error, UserError):
        message, status = str(error), 400
    elif isinstance(error, MachineError):
        message, status = str(error), 503
    else:
        message, status = f"The database cannot be used: {error}.", 503
    return render_template("problem.html", message=message, status=status), status


def _moment(time: str) -> str:
    return datetime.fromisoformat(time).strftime("%Y-%m-%d %H:%M UTC")
