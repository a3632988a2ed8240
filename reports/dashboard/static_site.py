"""Writes every page as a file."""

import re
from pathlib import Path
from urllib.parse import quote

from ...corpus.database.campaign_records import campaigns
from ...corpus.database.checks import checks
from ...corpus.database.grid import grid_targets
from ...corpus.database.queries import Selection, selected_ids
from ...corpus.database.store import Store
from ...corpus.profile import Profiles
from ...generators.errors import UserError
from ..export import write_file
from .app import create_app
from .context import ASSETS, file_of

_OWN_MARK = b'<meta name="generator" content="lpfuzz">'
# What an earlier site may have left, which would pass for a page of this database.
_OWN_FILE = re.compile(r"(findings|campaigns|models)/\d+\.(html|md|zip)|grid/[\w-]+\.html")


def write_site(database: Path, profiles: Profiles, folder: Path) -> Path:
    """Returns the first page."""
    client = create_app(database, profiles, is_static=True).test_client()
    index = folder / file_of("/")
    if index.exists():
        if _OWN_MARK not in index.read_bytes():
            raise UserError(f"{index} is not lpfuzz's, and was left untouched. Name another folder with --static.")
        for stale in folder.glob("*/*"):
            if _OWN_FILE.fullmatch(stale.relative_to(folder).as_posix()):
                stale.unlink()

    def write(path: str) -> None:
        with client.get(quote(path)) as response:
            if response.status_code != 200:
                raise UserError(f"Cannot write the page {path}: {response.status}.")
            write_file(folder / file_of(path), response.data)

    # A campaign may add findings meanwhile. Going round until it has added none leaves no link without its page.
    written: set[str] = set()
    while paths := [each for each in _paths(database) if each not in written]:
        for path in ("/", "/findings.js", "/campaigns", "/grid", "/coverage", "/models", *paths):
            write(path)
        written.update(paths)
    return index


def _paths(database: Path) -> list[str]:
    with Store(database) as store, store.snapshot() as connection:
        findings = selected_ids(connection, Selection())
        return [
            *(f"/static/{each.name}" for each in ASSETS.iterdir()),
            *(f"/campaigns/{each.id}" for each in campaigns(connection)),
            *(f"/models/{each.id}" for each in checks(connection)),
            *(f"/grid/{each}" for each in grid_targets(connection)),
            *(f"/findings/{each}{suffix}" for each in findings for suffix in ("", ".md", ".zip")),
        ]
