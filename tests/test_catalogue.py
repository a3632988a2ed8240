"""The catalogue of known bugs, against the real compiler."""

import json
import re
from dataclasses import fields
from pathlib import Path

import pytest
from support.command_line import lpfuzz
from support.graphs import one_op
from support.names import name_of_case, signature_of_log

from lpfuzz.corpus.cases.case import Failure
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.database.store import Store
from lpfuzz.corpus.finding import Discovery
from lpfuzz.corpus.known_bugs.catalogue import Catalogue, current, entries, every_entry, number_of
from lpfuzz.corpus.naming import name_of
from lpfuzz.corpus.signatures.signature import Signature, family_in
from lpfuzz.fuzzer.compilers.table import profile_of
from lpfuzz.fuzzer.triage.unconfirmed import Unconfirmed
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import TARGETS

SMALLEST_NORMAL = 3
PAGE = Path(__file__).parent.parent / "docs" / "catalogue.md"


def test_every_entry_opens_and_is_on_the_page():
    found, signatures = Catalogue().findings(), [s for each in entries().values() for s in each["signatures"]]
    assert len(found) >= 25 and len(set(signatures)) == len(signatures)
    assert set(every_entry()) == set(map(int, re.findall(r"^\| (\d+) \|", PAGE.read_text(), re.M)))
    assert all(each.triage.note and each.reproducer.program for each in found)


def test_every_case_is_named_as_its_entry_is():
    for entry in Catalogue().findings():
        own = entries()[entry.id]["signatures"][0]
        # A bug that the CPU shares has the CPU's signature.
        profile = profile_of(entry.reproducer.configuration)
        assert name_of(entry.reproducer, profile, True, family_in(own)).signature == own


def test_an_entry_selects_only_by_traits_that_exist_and_of_its_own_compiler():
    for patterns in (patterns for entry in entries().values() for patterns in entry.get("covers", ())):
        assert {"owner", "kind"} < set(patterns) <= {trait.name for trait in fields(Signature)}


def test_a_finding_is_labelled_only_if_the_catalogue_has_it(tmp_path):
    case = Catalogue().finding(SMALLEST_NORMAL).reproducer
    found = Discovery(name_of_case(case), case, True, False, 0)
    with Store(tmp_path / "db", create=True) as store:
        campaign = store.start_campaign(0, "3.14.0", {})
        with store.transaction():
            store.add_discovery(campaign, found, found.reproducer)
            store.connection.execute("update findings set signature = 'another'")
            store.add_discovery(campaign, found, found.reproducer)
    listed = json.loads(lpfuzz("findings", "--json", "--db", tmp_path / "db").stdout)
    assert [each["known"] for each in listed] == [None, SMALLEST_NORMAL]
    assert f"known bug {SMALLEST_NORMAL})" in lpfuzz("show", 2, "--db", tmp_path / "db").stdout

    assert lpfuzz("mark", 1, "duplicate", "--duplicate-of", 2, "--db", tmp_path / "db").exit_code == 0
    assert json.loads(lpfuzz("findings", "--no-known", "--json", "--db", tmp_path / "db").stdout) == []
    listed = json.loads(lpfuzz("findings", "--only-known", "--json", "--db", tmp_path / "db").stdout)
    assert [each["known"] for each in listed] == [SMALLEST_NORMAL] * 2
    assert f"known bug {SMALLEST_NORMAL})" in lpfuzz("show", 1, "--db", tmp_path / "db").stdout


def test_an_entry_joins_the_ways_in_which_its_bug_shows():
    def entry_of(op, message, compiler="iree"):
        case = one_op(op, ("f32",)).case(Configuration(TARGETS["llvm-cpu"], compiler))
        return number_of(signature_of_log(case, Failure(Outcome.ERROR, f"error: {message}\n")))

    assert entry_of("cos", "undefined symbol: cosf") == entry_of("exp", "undefined symbol: expf") == 52
    assert entry_of("cos", "undefined symbol: __extendhfsf2") is None
    assert entry_of("cos", "undefined symbol: cosf", compiler="flydsl") is None
    first, second = entries()[41]["signatures"]
    assert current(second) == current(entries()[41]["former_signatures"][0]) == first


def test_it_is_rechecked_and_exported_without_a_database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (result,) = json.loads(lpfuzz("recheck", "--known", SMALLEST_NORMAL, "--json").stdout)
    assert (result["id"], result["result"]) == (SMALLEST_NORMAL, "same")
    assert lpfuzz("export", "--known", SMALLEST_NORMAL, "-o", "out").exit_code == 0
    assert [each.name for each in tmp_path.iterdir()] == ["out"]
    missing = lpfuzz("show", "--known", 99999)
    assert missing.exit_code == 2 and "no entry 99999" in missing.stderr


@pytest.mark.parametrize("is_asked", [False, True])
def test_a_campaign_confirms_entries_that_it_does_not_need_only_when_asked(is_asked, tmp_path, monkeypatch):
    monkeypatch.setattr(Unconfirmed, "entries", [SMALLEST_NORMAL])
    options = ["--dtypes", "f32", "--ops", "arithmetic", "--frontend", "linalg", "--cases", 1, "--seed", 1, "--jobs", 1]
    lpfuzz(*options, *["--known"] * is_asked, "--db", tmp_path / "db")
    with Store(tmp_path / "db") as store:
        assert [each.known_as for each in store.findings()] == [SMALLEST_NORMAL] * is_asked
