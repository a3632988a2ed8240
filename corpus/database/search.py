"""What the text in a search box asks for, as queries of FTS5.

Only letters and digits reach FTS5, so nothing that is typed is an operator. A term may be a word's start.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...generators.formats import TYPE_FAMILIES
from ..cases.outcomes import Outcome
from ..signatures.diagnostics import diagnose

_LOCATION = re.compile(r"\S+\.\w+\"?:\d+(:\d+)?\S*")
_OPENING_WORDS = 6
_NOTHING = '""'


@dataclass(frozen=True)
class Search:
    number: int | None = None
    """The finding that it may name."""
    match: str = _NOTHING
    """Empty if the families are all that it asks for."""
    families: tuple[str, ...] = ()
    """Such as `fp8`. A text names a type, not its family, so these go by a finding's types."""
    better: tuple[str, ...] = ()
    """What brings a finding forward, the strongest first."""


def search_for(text: str) -> Search:
    numbered = re.fullmatch(r"(#?) *([0-9]{1,18})", text)
    if numbered and numbered[1]:
        return Search(int(numbered[2]))
    symptom = diagnose(Outcome.ERROR, text)
    is_pasted = bool(_LOCATION.search(text)) or "error:" in text
    if is_pasted:
        # Its place, sizes and names are the user's own, so only the words that name the bug must occur.
        words = _words(symptom.raw_message or _LOCATION.sub("", text))
        lasting = {*(_words(symptom.message) or words)}
        terms, families = [[word] for word in words if word in lasting], []
    else:
        words, given = _words(text), re.findall(r'"[^"]*"|\S+', text)
        families = [term.lower() for term in given if term.lower() in TYPE_FAMILIES]
        terms = [own for term in given if term.lower() not in families and (own := _words(term))]
    phrase, opening = _all_of([words]), _all_of([words[:_OPENING_WORDS]])
    match = _all_of(terms) if terms else "" if families else _NOTHING
    return Search(numbered and int(numbered[2]), match, tuple(families), (f"title: {phrase}", phrase, opening))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _all_of(phrases: Iterable[list[str]]) -> str:
    return " ".join(f'"{" ".join(words)}"*' for words in phrases)
