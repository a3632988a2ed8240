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
    numbers: tuple[int, ...] = ()
    """The findings that it may name."""
    match: str = _NOTHING
    """Empty if the families are all that it asks for."""
    families: tuple[str, ...] = ()
    """Such as `fp8`. A text names a type, not its family, so these go by a finding's types."""
    better: tuple[str, ...] = ()
    """What brings a finding forward, the strongest first."""


def search_for(text: str) -> Search:
    if re.fullmatch(r"(# ?[0-9]{1,18}\b[\s,.;]*)+", text):
        return Search(tuple(map(int, _words(text))))
    symptom = diagnose(Outcome.ERROR, text)
    is_pasted = bool(_LOCATION.search(text)) or "error:" in text
    if is_pasted:
        # Its place, sizes and names are the user's own, so only the words that name the bug must occur.
        words = _words(symptom.raw_message or _LOCATION.sub("", text))
        lasting = {*(_words(symptom.message) or words)}
        terms, families = [[word] for word in words if word in lasting], []
    else:
        text = re.sub(r"\bfp(16|32)\b", r"f\1", text.lower())
        words, given = _words(text), [own for term in re.findall(r'"[^"]*"|\S+', text) if (own := _words(term))]
        families = [family for family in TYPE_FAMILIES if [family] in given]
        terms = [term for term in given if " ".join(term) not in families]
    phrase, opening = _all_of([words]), _all_of([words[:_OPENING_WORDS]])
    match = _all_of(terms) if terms else "" if families else _NOTHING
    numbers = (int(text),) if re.fullmatch(r"[0-9]{1,18}", text) else ()
    return Search(numbers, match, tuple(families), (f"title: {phrase}", phrase, opening))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _all_of(phrases: Iterable[list[str]]) -> str:
    return " ".join(f'"{" ".join(words)}"*' for words in phrases)
