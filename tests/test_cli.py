"""The command line, as users and scripts meet it."""

import json
import os
import pty
import select
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.command_line import lpfuzz

from lpfuzz.corpus.database.schema import FORMAT_VERSION
from lpfuzz.corpus.database.store import Store

LPFUZZ = str(Path(sys.executable).with_name("lpfuzz"))
FP8_CASTS = ["--dtypes", "f32,f16,f8E4M3FNUZ", "--ops", "cast", "--seed", "2", "--jobs", "2", "--no-vary-flags"]
FP8_CASTS += ["--frontend", "linalg", "--no-explain"]


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    places = ["--db", folder / "night.db", "--save-cases", folder / "cases"]
    return folder, lpfuzz(*FP8_CASTS, "--cases", 12, *places, "--no-known", "--fail-on-new", "--json")


def test_a_campaign_finds_lists_shows_and_exports_real_bugs(night):
    folder, result = night
    db = ["--db", folder / "night.db"]
    summary = json.loads(result.stdout)
    target = summary["targets"]["llvm-cpu"]
    assert result.exit_code == 1
    assert (summary["seed"], summary["programs"], summary["faults"]) == (2, 12, 0)
    assert target["cases"] == sum(target["outcomes"].values()) == len(list((folder / "cases").glob("*.mlir"))) == 12
    assert 12 > target["compiled"] == target["executed"] > 0
    assert target["elements"] >= target["elements_checked"] >= target["elements_pinned"] > 0
    assert "lpfuzz findings --db" in result.stderr and "\x1b" not in result.stderr

    findings = json.loads(lpfuzz("findings", "--json", *db).stdout)
    assert len(findings) == summary["findings"] == summary["new_findings"]
    # Casts between f16 and fp8 fail in both directions, which is one finding.
    assert [(each["kind"], len(each["ops"])) for each in findings] == [("mismatch", 1), ("error", 1)]
    worst = findings[0]
    witness = worst["witness"]
    assert (worst["kind"], worst["targets"], worst["status"]) == ("mismatch", ["llvm-cpu"], "new")
    assert (
        witness["actual"] == 0 and abs(witness["reference"]) == abs(witness["low"]) == abs(witness["high"]) == 2.0**-7
    )
    assert json.loads(lpfuzz(*db, "show", worst["id"], "--json").stdout) == worst
    assert worst["source"] in lpfuzz("show", worst["id"], *db).stdout
    assert len(lpfuzz("findings", "--kind", "error", *db).stdout.splitlines()) == 2
    assert json.loads(lpfuzz("findings", "--status", "fixed", "--json", *db).stdout) == []

    assert lpfuzz("export", worst["id"], 99, "-o", folder / "out", *db).exit_code == 2
    assert not (folder / "out").exists()
    assert lpfuzz("export", "--all", "-o", folder / "out", *db).exit_code == 0
    assert sorted(each.parent.name for each in (folder / "out").glob("*/run.sh")) == ["1", "2"]

    again = lpfuzz(*FP8_CASTS, "--cases", 12, *db, "--fail-on-new", "--json")
    assert (again.exit_code, json.loads(again.stdout)["findings"]) == (0, 2)


def test_each_program_goes_to_every_target(tmp_path):
    targets = ["--target", "x86-64", "--target", "sm_80"]
    result = lpfuzz(
        "run", *targets, "--dtypes", "f32", "--ops", "arithmetic", "--cases", 3, "--db", tmp_path / "db", "--json"
    )
    counts = json.loads(result.stdout)["targets"]
    assert counts["x86-64"]["cases"] == 3
    assert (counts["sm_80"]["outcomes"], counts["sm_80"]["executed"]) == ({"not-run": 3}, 0)
    assert "sm_80 was only compiled" in result.stderr


def test_a_gate_that_tested_nothing_does_not_pass(tmp_path):
    result = lpfuzz("--minutes", 0.0001, "--jobs", 1, "--fail-on-new", "--db", tmp_path / "db")
    assert result.exit_code == 3 and "nothing was tested" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "gfx924"], "Did you mean gfx942?"),
        (["--dtypes", "f16,f8e4m3"], "Did you mean f8E4M3FN?"),
        (["--ops", "matmull"], "Did you mean matmul?"),
        (["--ops", "cast", "--dtypes", "f32"], "needs a type besides f32"),
        (["--dtypes", ","], "at least one type"),
        (["--minutes", "nan"], "not a finite number"),
        (["--cases", "1", "--", "iree-opt-level"], "is no option"),
        (["--frontend", "torch", "--dtypes", "fp4"], "torch has too few of these types"),
        (["--hours", "0"], "not in the range"),
        (["--device", "hip"], "runs none of these targets"),
        (["bundle", "-o", "out"], "Name the GPU"),
        (["findngs"], "Did you mean findings?"),
        (["findings"], "There is no database at lpfuzz.db"),
        (["export", "-o", "out"], "Name the findings"),
        (["--db", "no/such/folder.db"], "does not exist"),
    ],
)
def test_bad_usage_names_the_cause_and_leaves_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = lpfuzz(*arguments)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def make_newer(path):
    with Store(path, create=True):
        pass
    run_sql(path, f"pragma user_version = {FORMAT_VERSION + 1}")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("my notes, which are long enough to have a header\n" * 9), "not a database"),
        (lambda path: run_sql(path, "create table findings (mine)"), "not an lpfuzz database"),
        (make_newer, "newer lpfuzz"),
    ],
)
@pytest.mark.parametrize("command", ["run", "findings"])
def test_a_database_that_is_not_ours_is_left_untouched(command, make, message, tmp_path):
    make(path := tmp_path / "file.db")
    before = path.read_bytes()
    result = lpfuzz(command, "--db", path)
    assert (result.exit_code, path.read_bytes()) == (2, before)
    assert message in result.stderr


def test_doctor_says_what_runs():
    targets = json.loads(lpfuzz("doctor", "--json").stdout)["targets"]
    assert targets["llvm-cpu"] == {"works": True, "device": "cpu", "execution": "run on hardware", "note": ""}
    assert targets["gfx1201"]["works"] and targets["gfx1201"]["execution"] == "emulated"
    assert targets["sm_80"]["execution"] == "compiled only" and targets["sm_80"]["note"]


def test_ctrl_c_on_a_terminal_keeps_everything(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    quick = [*FP8_CASTS, "--frontend", "linalg", "--no-reduce", "--pack", "2"]
    reader, terminal = pty.openpty()
    environment = {**os.environ, "TMPDIR": str(scratch), "TERM": "xterm", "COLUMNS": "150"}
    process = subprocess.Popen(
        [LPFUZZ, *quick], cwd=tmp_path, env=environment, stdout=terminal, stderr=terminal, start_new_session=True
    )
    seen = b""
    try:
        while b"Finding 1" not in seen and process.poll() is None:
            seen += os.read(reader, 4096) if select.select([reader], [], [], 1)[0] else b""
        os.killpg(process.pid, signal.SIGINT)
        while select.select([reader], [], [], 1)[0] or process.poll() is None:
            seen += os.read(reader, 4096) if select.select([reader], [], [], 0)[0] else b""
    finally:
        process.kill()

    assert process.returncode == 0
    assert b"so far" in seen and b"\x1b[" in seen and b"Next:" in seen and b"Traceback" not in seen
    assert list(scratch.iterdir()) == []
    with Store(tmp_path / "lpfuzz.db") as store:
        assert store.findings()
    assert lpfuzz(*quick, "--cases", 1, "--db", tmp_path / "lpfuzz.db").exit_code == 0
    with Store(tmp_path / "lpfuzz.db") as store:
        assert list(store.pending()) == []
