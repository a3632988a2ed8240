"""How a suggested command names its database."""

import shlex
from pathlib import Path

DEFAULT_DB = Path("lpfuzz.db")


def db_argument(database: Path) -> str:
    """With a space before it. Empty for the default."""
    return "" if database == DEFAULT_DB else f" --db {shlex.quote(str(database))}"
