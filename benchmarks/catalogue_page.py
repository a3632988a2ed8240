"""Writes the lists of docs/catalogue.md. catalogue.py calls it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lpfuzz.corpus.cases.explanation import RANK_MEANINGS, Rank
from lpfuzz.corpus.cases.outcomes import Recheck, Status
from lpfuzz.corpus.finding import Finding
from lpfuzz.corpus.known_bugs.catalogue import Catalogue, entries
from lpfuzz.generators.configuration.releases import age_key

PAGE = Path(__file__).parent.parent / "docs" / "catalogue.md"
# The text between the first two, and that before the first, is written by hand.
WORST, PROSE, ALL = "## The ten that matter most\n", "## Reading the entries\n", "## The entries\n"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ("| " + " | ".join(str(cell).replace("|", "\\|") for cell in row) + " |" for row in (headers, *rows))
    return "\n".join(["", next(lines), "|---" * len(headers) + "|", *lines, "", ""])


def title(finding: Finding) -> str:
    return "`" + finding.title.replace("`", "'") + "`"


def place(finding: Finding) -> str:
    cause = finding.reproducer.cause
    return f"`{cause.pass_name}`" if cause and cause.pass_name else str(cause or "")


def note(finding: Finding) -> str:
    url = finding.triage.url
    return finding.triage.note + (f" [#{url.rpartition('/')[2]}]({url})" if url else "")


def row(finding: Finding) -> tuple[object, ...]:
    results = entries()[finding.id]["releases"]
    releases = sorted(results, key=age_key)
    fails, passes = (", ".join(e for e in releases if results[e] == was) for was in (Recheck.SAME, Recheck.PASSES))
    return finding.id, title(finding), ", ".join(finding.hits), fails, passes, place(finding), note(finding)


def write_page() -> None:
    findings, text = Catalogue().findings(), PAGE.read_text()
    worst = (
        (each.id, title(each), each.reproducer.impact and each.reproducer.impact.effect, place(each), note(each))
        for each in findings[:10]
    )
    parts = [text.partition(WORST)[0], WORST, table(("#", "Title", "Effect", "Where", "Cause"), worst)]
    parts += [PROSE, text.partition(PROSE)[2].partition(ALL)[0], ALL, "\n"]
    for rank in Rank:
        own = [finding for finding in findings if finding.rank is rank]
        parts.append(f"### `{rank}`, {RANK_MEANINGS[rank]}: {len(own)}\n")
        parts.append(table(("#", "Title", "Targets", "Fails on", "Passes on", "Where", "Cause"), map(row, own)))
    retired = (
        finding for status in (Status.DUPLICATE, Status.IGNORED) for finding in Catalogue().findings(None, status)
    )
    reasons = ((e.id, title(e), f"Entry {e.known_as}." if e.triage.duplicate_of else e.triage.note) for e in retired)
    parts += ["### Not counted\n", table(("#", "Title", "What it is"), sorted(reasons))]
    PAGE.write_text("".join(parts).rstrip() + "\n")
