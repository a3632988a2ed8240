"""The dashboard's command, queries and guards, on the database of a real campaign."""

import json
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.command_line import lpfuzz

from lpfuzz.corpus.cases.outcomes import Recheck, Status
from lpfuzz.corpus.database.grid import grid_of
from lpfuzz.corpus.database.schema import FORMAT_VERSION
from lpfuzz.corpus.database.store import Store
from lpfuzz.fuzzer.compilers.table import profile_of
from lpfuzz.reports.dashboard.app import create_app

OWN = {"Origin": "http://localhost"}


@pytest.fixture
def client(night):
    return create_app(night.path, profile_of).test_client()


def listed(client, **arguments):
    response = client.get("/", query_string=arguments)
    assert response.status_code == 200
    return [int(each) for each in re.findall(r'<tr id="finding-(\d+)"', response.text)]


def test_findings_are_filtered_and_sorted(night, client):
    wrong, error = night.mismatch, night.error
    night.mark(error, status=Status.IGNORED)
    night.execute("insert into hits values (?, 'gfx942', 1000, 1)", error)
    night.execute("update findings set ops = json_array('scaling_truncf') where id = ?", error)
    with Store(night.path) as store, store.transaction():
        store.add_recheck(store.finding(wrong), "3.2.0", Recheck.SAME, "")
        store.add_recheck(store.finding(error), "3.2.0", Recheck.PASSES, "")
    assert listed(client) == listed(client, campaign=1, type="f8E4M3FNUZ", target="llvm-cpu") == [wrong, error]
    assert listed(client, sort="hits") == [error, wrong]
    assert listed(client, sort="oldest") == listed(client, sort="newest")[::-1] == sorted([wrong, error])
    for only_wrong in ({"kind": "mismatch"}, {"status": "open"}, {"op": "truncf"}, {"release": "3.2.0"}):
        assert listed(client, **only_wrong) == [wrong]
    assert listed(client, target="gfx942") == listed(client, status="ignored") == [error]
    assert listed(client, op="trunc") == listed(client, type="f8") == listed(client, campaign=2) == []


def test_search_covers_programs_logs_and_notes_as_they_change(night, client):
    assert listed(client, q="arith.truncf zero") == [night.mismatch]
    assert listed(client, q='"explicitly marked" illeg') == [night.error]
    assert listed(client, q='"marked explicitly"') == listed(client, q="aardvark") == []
    night.mark(night.error, note="Seen by the aardvark team")
    assert listed(client, q="Aardvark") == [night.error]
    night.mark(night.error, note="")
    assert listed(client, q="aardvark") == []
    for text in ('"', "*", "zz OR NOT", "nowhere:(", "'; drop table findings; --", "\0", "%"):
        assert listed(client, q=text) == listed(client, op=text) == []


def test_pages_hold_every_finding_once(night, client):
    night.add_copies(60)
    first, second = listed(client), listed(client, page=2)
    assert (len(first), len(second), len({*first, *second})) == (50, 12, 62)
    assert listed(client, page=99) == second
    assert f'href="/?at={second[0]}"' in client.get(f"/findings/{second[0]}").text
    assert client.get(f"/?at={second[0]}").location == f"/?page=2#finding-{second[0]}"


def test_the_grid_blames_the_narrow_type_until_the_finding_is_fixed(night):
    night.execute("insert into coverage values (1, 'llvm-cpu', 'erf', 'f16', 'unsupported', 1)")

    def cells(target="llvm-cpu"):
        with Store(night.path) as store, store.snapshot() as connection:
            return grid_of(connection, target)

    blamed = {key for key, cell in cells().items() if night.mismatch in cell.findings}
    assert ("truncf", "f8E4M3FNUZ") in blamed and ("truncf", "f32") not in blamed
    assert cells()["erf", "f16"].result == "unsupported" and ("erf", "f32") not in cells()
    assert cells("gfx942")["addf", "f8E4M3FN"].result == "unsupported"
    assert "passing" in {cell.result for cell in cells().values()}
    night.mark(night.mismatch, status=Status.FIXED)
    assert not any(night.mismatch in cell.findings for cell in cells().values())
    night.execute("delete from coverage")
    assert {key for key, cell in cells().items() if night.mismatch in cell.closed} == blamed
    assert "untried" not in {cells()[key].result for key in blamed}


def test_the_grid_counts_probes_and_only_on_the_target_that_ran_them(night, client):
    night.execute("delete from coverage")
    night.execute("insert into hits values (?, 'gfx942', 1, 1)", night.mismatch)
    with Store(night.path) as store, store.snapshot() as connection:
        here, there = (grid_of(connection, each) for each in ("llvm-cpu", "gfx942"))
        probes = store.finding(night.mismatch).reproducer.probes
    passed = [each.name for each in probes if each.result == "passes"]
    assert passed and {here["truncf", name].result for name in passed} == {"passing"}
    assert not any(cell.findings for cell in there.values())
    assert "1 open finding" in client.get("/grid/gfx942").text
    assert "types on llvm-cpu" in client.get("/grid").text

    answer = json.dumps([{"label": "gfx942", "execution": "emulated", "outcome": "mismatch", "value": None}])
    night.execute("update cases set document = json_set(document, '$.answers', json(?))", answer)
    with Store(night.path) as store, store.snapshot() as connection:
        failing = [key for key, cell in grid_of(connection, "gfx942").items() if cell.findings]
    assert failing == [("truncf", probes[0].name)]


def test_the_grid_shows_the_other_ops_of_a_finding(night):
    night.mark(night.mismatch, status=Status.IGNORED)
    [(op,)] = night.execute("select op from finding_ops where finding_id = ?", night.error)
    night.execute("update findings set ops = json_array('absf') where id = ?", night.error)
    with Store(night.path) as store, store.snapshot() as connection:
        cells, elsewhere = (grid_of(connection, each) for each in ("llvm-cpu", "x86-64"))
    assert cells[op, "f8E4M3FNUZ"].findings == [night.error]
    assert not elsewhere


def test_a_finding_lists_those_like_it(night, client):
    night.add_copies(2)
    night.execute(
        "update findings set title = (select title from findings where id = ?) where signature = '1'", night.error
    )
    [(twin,)] = night.execute("select id from findings where signature = '1'")
    similar = client.get(f"/findings/{night.error}").text.partition('id="similar"')[2].partition("</section>")[0]
    assert re.findall(r"/findings/(\d+)", similar)[0] == str(twin)


def test_pages_are_served_while_a_campaign_holds_the_lock(night, client):
    with Store(night.path) as store, store.transaction():
        store.history.mark([night.error], Status.IGNORED)
        assert listed(client, status="ignored") == []
    assert listed(client, status="ignored") == [night.error]


@pytest.mark.parametrize(
    "headers",
    [{}, {"Origin": "null"}, {"Origin": "http://localhost:1"}, {"Origin": "http://other.test", "Host": "other.test"}],
)
def test_a_write_from_another_site_is_refused(night, client, headers):
    assert client.post("/mark", data={"id": night.error, "status": "fixed"}, headers=headers).status_code == 403
    assert night.triage(night.error).status is Status.NEW


def test_only_loopback_names_are_answered(client):
    names = ("localhost:9", "127.0.0.1", "[::1]:9", "other.test", "localhost.other.test")
    assert [client.get("/", headers={"Host": each}).status_code for each in names] == [200, 200, 200, 403, 403]


def test_bad_requests_get_a_reason_and_change_nothing(night, client):
    for path, status, reason in [
        ("/?kind=mismatsh", 400, "Did you mean mismatch?"),
        ("/?page=two", 400, "not the number of a page"),
        ("/findings/999.zip", 404, "no finding 999"),
        ("/findings/" + "9" * 30, 404, "not found"),
        ("/campaigns/9", 404, "no campaign 9"),
        ("/grid/sm_80", 404, "sm_80"),
    ]:
        response = client.get(path)
        assert (response.status_code, reason in response.text) == (status, True), path
    for fields, reason in [
        ({"id": [night.error, 999], "status": "fixed"}, "no finding 999"),
        ({"id": night.error, "status": "gone"}, "Unknown status"),
        ({"id": night.error, "url": "javascript:alert(1)"}, "no http or https link"),
        ({"id": night.error, "duplicate_of": night.error}, "duplicate of itself"),
        ({"id": "9" * 30, "status": "fixed"}, "not the number of a finding"),
        ({"status": "fixed"}, "Select the findings"),
    ]:
        response = client.post("/mark", data=fields, headers=OWN)
        assert (response.status_code, reason in response.text) == (400, True), fields
    assert "nothing to undo" in client.post("/undo", headers=OWN).text
    assert night.execute("select * from history") == []
    sent_away = client.post("/mark", data={"id": night.error, "back": "//other.test/"}, headers=OWN)
    assert sent_away.location == "/?marked=0"


def test_an_empty_database_says_how_to_start(tmp_path):
    with Store(database := tmp_path / "lpfuzz.db", create=True):
        client = create_app(database, profile_of).test_client()
    for path in ("/", "/campaigns", "/grid", "/models"):
        assert f" --db {database}<" in client.get(path).text


@pytest.mark.parametrize("problem", ["no database", "not an lpfuzz database", "newer lpfuzz"])
def test_an_unusable_database_is_refused_and_left_untouched(night, tmp_path, problem):
    if problem == "no database":
        night.path.unlink()
    else:
        night.execute(
            f"pragma user_version = {FORMAT_VERSION + 1}" if "newer" in problem else "pragma application_id = 1"
        )
    before = {each: each.read_bytes() for each in night.path.parent.iterdir()}
    for mode in (["--port", 0], ["--static", tmp_path / "site"]):
        result = lpfuzz("dashboard", "--db", night.path, *mode)
        assert result.exit_code == 2 and problem in result.stderr
    assert {each: each.read_bytes() for each in night.path.parent.iterdir()} == before
    assert not (tmp_path / "site").exists()


def test_a_port_in_use_is_named(night):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = lpfuzz("dashboard", "--db", night.path, "--port", port)
    assert result.exit_code == 2 and f"port {port}" in result.stderr


def test_the_static_site_is_whole_and_read_only(night, tmp_path):
    index = Path(json.loads(lpfuzz("dashboard", "--db", night.path, "--static", tmp_path, "--json").stdout)["index"])
    pages = list(tmp_path.rglob("*.html"))
    assert {index, tmp_path / f"findings/{night.error}.html", tmp_path / "grid/llvm-cpu.html"} <= set(pages)
    for page in pages:
        assert 'method="post"' not in page.read_text()
        for address in re.findall(r'(?:href|src|action)="([^"]*)"', page.read_text()):
            assert (page.parent / urlsplit(address).path).is_file(), (page, address)

    stale, foreign = tmp_path / "findings/999.html", tmp_path / "findings/mine.txt"
    stale.touch()
    foreign.touch()
    assert lpfuzz("dashboard", "--db", night.path, "--static", tmp_path).exit_code == 0
    assert foreign.exists() and not stale.exists()
    index.write_text("someone's own page")
    assert lpfuzz("dashboard", "--db", night.path, "--static", tmp_path).exit_code == 2
    assert index.read_text() == "someone's own page"


def test_a_static_page_that_cannot_be_written_is_named(night, tmp_path):
    (tmp_path / "grid.html").symlink_to("/dev/full")
    result = lpfuzz("dashboard", "--db", night.path, "--static", tmp_path)
    assert result.exit_code == 3 and result.stderr == f"Error: {tmp_path}/grid.html: No space left on device.\n"


def test_the_views_answer_plain_sql_and_are_documented(night):
    row = night.execute("select kind, blamed_op, targets from finding_list where id = ?", night.mismatch)
    assert row == [("mismatch", "truncf", '["llvm-cpu"]')]
    assert night.execute("select sum(cases) from campaign_outcomes") == [(12,)]
    documentation = (Path(__file__).parents[1] / "docs/formats.md").read_text()
    for _, name, kind, *_ in night.execute("pragma main.table_list"):
        if kind != "shadow" and not name.startswith("sqlite_"):
            night.execute(f"select * from {name}")
            assert f"`{name}`" in documentation
