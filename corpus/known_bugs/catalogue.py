"""The confirmed bugs that ship with lpfuzz. benchmarks/catalogue.py writes them."""

import hashlib
import json
import lzma
from dataclasses import replace
from functools import cache
from pathlib import Path

from ...generators.errors import UserError
from ...generators.graph.serialisation import Json
from ..cases.documents import reproducer_from_json
from ..cases.explanation import RANK_ORDER
from ..cases.outcomes import KINDS, Outcome, Status
from ..finding import Finding, Triage
from ..signatures.signature import SIGNATURE_VERSION, Signature, owner_in

CATALOGUE_FORMAT = 3
FOLDER = Path(__file__).parent.with_name("known")


@cache
def every_entry() -> dict[int, Json]:
    """By number, which an entry keeps in every release. One with a `status` was a duplicate, or no bug."""
    return {each["number"]: each for each in json.loads((FOLDER / "index.json").read_text("utf-8"))["entries"]}


@cache
def entries() -> dict[int, Json]:
    """The bugs."""
    return {number: entry for number, entry in every_entry().items() if "status" not in entry}


@cache
def _numbers() -> dict[str, int]:
    return {
        signature: number
        for number, entry in entries().items()
        for signature in (*entry["signatures"], *entry.get("former_signatures", ()))
    }


def entries_of(owner: str) -> dict[int, Json]:
    return {number: entry for number, entry in entries().items() if owner_in(entry["signatures"][0]) == owner}


def known_signatures() -> list[str]:
    return list(_numbers())


def number_of(signature: str) -> int | None:
    return _numbers().get(signature)


def current(signature: str) -> str:
    """The first signature of the entry that lists this one, or else itself."""
    return entries()[number]["signatures"][0] if (number := number_of(signature)) else signature


def catalogued(signature: Signature, cause: str = "") -> str:
    """The text under which it is stored. An entry may list it, cover it or have its cause, in that order."""
    covering = (
        entry["signatures"][0]
        for entry in entries().values()
        if any(signature.fits(patterns) for patterns in entry.get("covers", ()))
    )
    if number_of(str(signature)):
        return current(str(signature))
    return next(covering, None) or signature_with_cause(cause) or str(signature)


def signature_with_cause(identity: str) -> str | None:
    return next((entry["signatures"][0] for entry in entries().values() if identity in entry.get("causes", ())), None)


@cache
def naming_version() -> str:
    """It changes with anything that can give a case another name."""
    facts = [(entry["signatures"], entry.get("covers"), entry.get("causes")) for entry in entries().values()]
    return f"{SIGNATURE_VERSION}+{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]}"


def _precedence(finding: Finding) -> tuple[float, ...]:
    """What matters most comes first, as in a database."""
    harm = finding.reproducer.impact.harm if finding.reproducer.impact else 0
    return RANK_ORDER.index(finding.rank), -harm, KINDS.index(finding.kind), finding.id


class Catalogue:
    """Gives the entries as a store gives its findings. An entry's id is its number."""

    def every_finding(self) -> list[Finding]:
        return self.findings()

    def findings(self, kind: Outcome | None = None, status: Status | None = None) -> list[Finding]:
        """Only a `status` brings the entries that are no longer counted."""
        found = map(self.finding, every_entry() if status else entries())
        chosen = (finding for finding in found if kind in (None, finding.kind) and status in (None, finding.status))
        return sorted(chosen, key=_precedence)

    def finding(self, finding_id: int) -> Finding:
        if (entry := every_entry().get(finding_id)) is None:
            raise UserError(f"The catalogue has no entry {finding_id}. `lpfuzz findings --known` lists them.")
        case = reproducer_from_json(json.loads((FOLDER / f"{finding_id}.json").read_text("utf-8")))
        if (listing := FOLDER / f"{finding_id}.s.xz").exists():
            case = replace(case, listing=lzma.decompress(listing.read_bytes()).decode())
        return Finding(
            finding_id,
            case.outcome,
            entry["title"],
            Triage(
                Status(entry.get("status", Status.CONFIRMED)),
                entry["cause"],
                entry.get("url", ""),
                entry.get("duplicate_of"),
            ),
            entry["hits"],
            is_reduced=True,
            is_flaky=False,
            first_seen=entry["found"],
            last_seen=entry["found"],
            reproducer=case,
            other_ops=tuple(entry["other_ops"]),
            known_as=entry.get("duplicate_of", finding_id),
        )
