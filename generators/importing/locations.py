"""Takes a file's own locations out, so that diagnostics name its lines and not those of what it was made from."""

import re

_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_TRAILER = re.compile(rf"{_STRING}|//[^\n]*|(?<![=,\[(]) loc\(")
_BRACKET = re.compile(rf"{_STRING}|[()]")
_ALIAS = re.compile(r"^(#[\w$.]+) = loc\((.*)", re.M)
_PART = re.compile(r'"([^"]+)":(\d+)|#[\w$.]+')
_MAX_ALIAS_DEPTH = 20


def without_locations(text: str) -> tuple[str, dict[int, str]]:
    """Every line keeps its number. Also where each line came from, such as `model.py:12`."""
    if " loc(" not in text:
        return text, {}
    aliases, origins = dict(_ALIAS.findall(text)), {}
    kept, start, line, at = [], 0, 1, 0
    while match := _TRAILER.search(text, at):
        at = match.end()
        if match[0] != " loc(":
            continue
        depth, brackets = 1, _BRACKET.finditer(text, at)
        while depth and (bracket := next(brackets, None)):
            depth += {"(": 1, ")": -1}.get(bracket[0], 0)
            at = bracket.end()
        if depth:
            # The parser will say what is wrong.
            break
        location = text[match.start() : at]
        kept += [text[start : match.start()], "\n" * location.count("\n")]
        line += text.count("\n", start, match.start())
        if places := _places_in(location, aliases):
            origins[line] = next((each for each in places if "site-packages" not in each), places[0])
        line, start = line + location.count("\n"), at
    return "".join([*kept, text[start:]]), origins


def _places_in(location: str, aliases: dict[str, str], depth: int = 0) -> list[str]:
    places = []
    for part in _PART.finditer(location) if depth < _MAX_ALIAS_DEPTH else ():
        places += [f"{part[1]}:{part[2]}"] if part[1] else _places_in(aliases.get(part[0], ""), aliases, depth + 1)
        if any("site-packages" not in each for each in places):
            break
    return places
