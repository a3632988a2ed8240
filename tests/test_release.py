"""What release cf024cb promised: its files open whole, and its interface and its seeds keep their meaning.

Only public surfaces are used, so moving code needs no change here. The data is never made again: see its README.
"""

import gzip
import hashlib
import http.client
import json
import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

import click
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command_line import COMMAND, lpfuzz_unable_to_write

from lpfuzz.fuzzer.cli import main

DATA = Path(__file__).parent / "data" / "release-cf024cb"
INTERFACE = json.loads((DATA / "interface.json").read_text("utf-8"))
FINDINGS = {each["id"]: each for each in json.loads((DATA / "findings.json").read_text("utf-8"))}
CAMPAIGNS = json.loads((DATA / "programs.json").read_text("utf-8"))

# A later release may name a finding anew.
NAMING_KEYS = ("title", "pass", "known")
# The keys of these objects depend on what a campaign met.
COUNTERS = ("outcomes", "unchecked_because")


def lpfuzz(line, status=0):
    """The JSON that a command prints. Every key that the release printed for this line must be in it."""
    result = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return with_released_keys(line, json.loads(result.stdout))


def with_released_keys(line, document):
    assert not set(INTERFACE["json"][line]) - keys_in(document)
    return document


def keys_in(document, prefix=""):
    if isinstance(document, list):
        return {key for each in document for key in keys_in(each, f"{prefix}[]")}
    if not isinstance(document, dict) or prefix.endswith(COUNTERS):
        return set()
    return {key for name, each in document.items() for key in (f"{prefix}.{name}", *keys_in(each, f"{prefix}.{name}"))}


def part_like(now, released):
    """`now` without the keys that were added since."""
    if isinstance(now, dict) and isinstance(released, dict):
        return {key: part_like(now[key], each) for key, each in released.items() if key in now}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(part_like, now, released))
    return now


def assert_whole(findings):
    released = {
        number: {key: value for key, value in finding.items() if key not in NAMING_KEYS}
        for number, finding in FINDINGS.items()
    }
    assert sorted(each["id"] for each in findings) == sorted(released)
    assert part_like({each["id"]: each for each in findings}, released) == released


def require(*packages):
    """For what only the release's own compilers can repeat."""
    for package in packages:
        wanted = INTERFACE["versions"][package]
        if [each.version.partition("+")[0] for each in metadata.distributions(name=package)][:1] != [wanted]:
            pytest.skip(f"it needs {package} {wanted}")


def require_the_same_bugs():
    require("iree-base-compiler", "iree-base-runtime")
    if platform.machine() != "x86_64":
        pytest.skip("the findings are of an x86-64 CPU")


@contextmanager
def started(line):
    """A command that runs until it is interrupted."""
    with subprocess.Popen([*COMMAND, *line.split()], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(autouse=True)
def in_a_copy_of_the_data(tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path, dirs_exist_ok=True)
    (tmp_path / "lpfuzz.db").write_bytes(gzip.decompress((DATA / "lpfuzz.db.gz").read_bytes()))
    monkeypatch.chdir(tmp_path)


# The database


def test_findings_open_whole():
    assert_whole(lpfuzz("findings"))
    assert lpfuzz("show 2")["note"] == FINDINGS[2]["note"]
    assert [each["duplicate_of"] for each in lpfuzz("findings --status duplicate")] == [6]


def test_findings_keep_their_number_in_the_catalogue():
    released = {number: each["known"] for number, each in FINDINGS.items() if each["known"]}
    assert part_like({each["id"]: each["known"] for each in lpfuzz("findings")}, released) == released


def test_no_row_is_lost():
    lpfuzz("findings")
    with closing(sqlite3.connect("lpfuzz.db")) as database:
        counts = {name: database.execute(f"select count(*) from {name}").fetchone()[0] for name in INTERFACE["rows"]}
        assert {name: count for name, count in counts.items() if count < INTERFACE["rows"][name]} == {}
        assert database.execute("select rowid from search where search match 'ignores'").fetchall() == [(3,)]
        assert not database.execute("pragma foreign_key_check").fetchall()


def test_a_read_only_database_opens():
    database = Path("lpfuzz.db")
    database.chmod(0o444)
    before = database.read_bytes()
    done = lpfuzz_unable_to_write(database, "findings", "--json")
    assert done.returncode == 0, done.stderr
    assert_whole(json.loads(done.stdout))
    assert database.read_bytes() == before


def test_stored_marks_can_be_changed_and_undone():
    assert lpfuzz("mark 3 reported --url https://example.org/2")["note"] == FINDINGS[3]["note"]
    undone = [(each["id"], each["status"]) for _ in range(3) for each in lpfuzz("undo")]
    assert undone == [(3, "confirmed"), (3, "new"), (7, "new")]


def test_merging_keeps_findings_and_marks():
    def marks(findings):
        return sorted((each["source"], each["status"], each["note"], each["url"], each["hits"]) for each in findings)

    lpfuzz("merge lpfuzz.db --db merged.db")
    assert marks(lpfuzz("findings --db merged.db")) == marks(FINDINGS.values())


def test_stored_cases_fail_as_they_did():
    require_the_same_bugs()
    assert [each["result"] for each in lpfuzz("recheck 2 3 4 5 6")] == ["same"] * 5


def test_a_stored_bug_is_not_found_anew():
    require_the_same_bugs()
    (answer,) = lpfuzz("check cast.mlir --no-reduce", status=1)
    assert answer["finding"] in (6, 7)
    campaign = lpfuzz("run --frontend linalg --ops cast --dtypes f16,f8E4M3FN --cases 1 --seed 2 --jobs 1 --no-steer")
    assert (campaign["findings"], campaign["new_findings"], campaign["faults"]) == (len(FINDINGS), 0, 0)
    assert lpfuzz("show 6")["hits"] > FINDINGS[6]["hits"]


def test_a_stored_finding_is_bisected(tmp_path, monkeypatch):
    """In place of downloads, the cache gets older releases that compile nothing."""
    require_the_same_bugs()
    for release in INTERFACE["releases"]:
        compiler = tmp_path / f"lpfuzz/iree-{release}/iree/compiler/_mlir_libs/iree-compile"
        compiler.parent.mkdir(parents=True)
        compiler.write_text("#!/bin/sh\nexit 1\n")
        compiler.chmod(0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert lpfuzz("bisect 6")["first_bad"] == "3.14.0"


def test_stored_findings_are_exported():
    assert sorted(each["id"] for each in lpfuzz("export --all -o new")) == sorted(FINDINGS)
    for number, finding in FINDINGS.items():
        assert Path(f"new/{number}/repro.mlir").read_text() == finding["source"]
    for released in Path("export").iterdir():
        now = Path("new/2", released.name)
        assert now.is_file()
        if released.suffix == ".bin" or released.name.startswith("allowed"):
            assert now.read_bytes() == released.read_bytes()


# Exports, cases and bundles


def test_exports_of_then_and_now_show_the_bug():
    require_the_same_bugs()
    lpfuzz("export 2 -o new")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for folder in ("export", "new/2"):
        done = subprocess.run(["sh", f"{folder}/run.sh"], env=environment, capture_output=True, text=True)
        assert done.returncode == 1 and "The bug shows" in done.stdout + done.stderr


def test_a_case_brings_its_target_and_inputs():
    require_the_same_bugs()
    (answer,) = lpfuzz("check case.json --no-reduce --device emulator --db new.db", status=1)
    assert (answer["target"], answer["outcome"]) == ("gfx942", "mismatch")
    assert part_like(answer["witness"], FINDINGS[3]["witness"]) == FINDINGS[3]["witness"]


def test_an_exported_case_is_reduced():
    require_the_same_bugs()
    assert lpfuzz("reduce export/case.json -o small.mlir")["outcome"] == "mismatch"
    assert "arith.truncf" in Path("small.mlir").read_text()


def test_a_file_of_the_catalogue_opens_and_keeps_its_number():
    released, now = json.loads(Path("known/49.json").read_text("utf-8")), lpfuzz("show --known 49")
    assert (now["kind"], now["source"]) == (released["outcome"], released["source"])
    require_the_same_bugs()
    (answer,) = lpfuzz("check known/49.json --no-reduce --db new.db", status=1)
    assert (answer["outcome"], answer["log"]) == (released["outcome"], released["log"])


def test_a_bundle_runs():
    require_the_same_bugs()
    run = lpfuzz("run-bundle bundle.zip --device emulator --jobs 1 --db new.db")
    outcomes = {name: each["outcomes"] for name, each in run["targets"].items()}
    assert outcomes == {"gfx942": {"mismatch": 2, "pass": 1}, "x86-64": {"mismatch": 1, "pass": 2}}
    assert run["targets"]["gfx942"]["emulator"]["differing"] == [] and run["faults"] == 0


# The command line and the dashboard


def parameters_of(command):
    """Options by each of their spellings, and arguments by their place."""
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    found = {}
    for each in command.params:
        default = each.default if isinstance(each.default, int | str | Path) else None
        facts = {
            "values": 0 if getattr(each, "is_flag", False) else each.nargs,
            "repeats": each.multiple,
            "required": each.required,
            "default": str(default) if default else None,
            "choices": [str(choice) for choice in getattr(each.type, "choices", ())],
        }
        names = [f"argument {arguments.index(each) + 1}"] if each in arguments else each.opts
        found |= dict.fromkeys(names, facts)
    return found


@pytest.mark.parametrize("name", INTERFACE["commands"])
def test_a_command_takes_what_it_took(name):
    command = main if name == "lpfuzz" else main.get_command(click.Context(main), name)
    released, parameters = INTERFACE["commands"][name], parameters_of(command)
    assert not released.keys() - parameters.keys()
    for key, now in parameters.items():
        then = released.get(key)
        assert not now["required"] or (then and then["required"]), key
        if then:
            assert now["values"] in (then["values"], -1) and now["repeats"] >= then["repeats"], key
            assert then["default"] in (None, now["default"]), key
            assert not now["choices"] or set(now["choices"]) >= set(then["choices"]), key


def test_a_bundle_is_made_with_the_released_options():
    made = lpfuzz("bundle -o new.zip --target x86-64 --dtypes f32,bf16 --ops cast --cases 1 --seed 1 --jobs 1")
    assert made["programs"] == 1 and Path("new.zip").is_file()


def test_doctor_knows_the_released_targets():
    result = CliRunner().invoke(main, ["doctor", "--json"], catch_exceptions=False)
    with_released_keys("doctor", json.loads(result.stdout))


def test_the_dashboard_answers_on_every_route():
    with started("dashboard --port 0 --json") as server:
        printed = ""
        while not printed.endswith("}\n"):
            printed += (line := server.stdout.readline())
            assert line, "the dashboard has ended"
        host = urlsplit(with_released_keys("dashboard --port 0", json.loads(printed))["url"]).netloc
        headers = {"Origin": f"http://{host}", "Content-Type": "application/x-www-form-urlencoded"}
        for route in INTERFACE["routes"]:
            with closing(http.client.HTTPConnection(host, timeout=30)) as connection:
                connection.request(route["method"], route["path"], route.get("form"), headers)
                answer = connection.getresponse()
                assert (answer.status, answer.headers.get_content_type()) == (route["status"], route["type"]), route
                assert route.get("shows", "").encode() in answer.read(), route
    # The last two requests made a mark and took it back.
    assert_whole(lpfuzz("findings"))


def test_the_static_dashboard_has_every_finding():
    folder = Path(lpfuzz("dashboard --static site")["index"]).parent
    assert all((folder / f"findings/{each}.{kind}").is_file() for each in FINDINGS for kind in ("html", "md", "zip"))


# The Python API


@settings(max_examples=5, database=None, deadline=None)
@given(st.data())
def test_the_python_api_takes_its_released_arguments(data):
    from lpfuzz.generators.printers.mlir import print_mlir
    from lpfuzz.generators.program import Program
    from lpfuzz.generators.strategies import input_sets, programs
    from lpfuzz.oracles.reference import reference

    by_name = programs(dtypes="f16,fp8", ops="arithmetic,cast", max_ops=3)
    for strategy in (programs(), programs(["bf16"], ["arithmetic"], 2), by_name):
        program = data.draw(strategy)
        inputs = data.draw(input_sets(program=program))
        assert isinstance(program, Program) and len(inputs) == len(program.inputs) and program.nodes
        assert all(isinstance(each, str) for each in program.op_names)
        assert "func.func @main" in print_mlir(programs=[program]).text
        plain, named = reference(program, inputs), reference(program=program, inputs=inputs, frontend="linalg")
        assert len(plain) == len(program.results)
        assert [each.tobytes() for each in plain] == [each.tobytes() for each in named]


def test_an_exported_flydsl_script_is_emulated():
    torch = pytest.importorskip("torch")
    from lpfuzz.fuzzer.devices.flydsl_host import emulate

    script, code = Path("flydsl/repro.py.txt").read_text(), Path("flydsl/kernels.hsaco").read_bytes()
    inputs = [torch.arange(8, dtype=torch.bfloat16), torch.full((8,), 0.5, dtype=torch.bfloat16)]
    for (result,) in (emulate(script, code, inputs), emulate(script=script, code_object=code, inputs=inputs)):
        assert result.tolist() == [each + 0.5 for each in range(8)]


# Seeds


def digests_of_programs(options, count):
    """A campaign saves a pack's programs before it compiles them, so it is stopped there."""

    def saved():
        return sorted(each for each in Path("saved").glob("*") if each.stat().st_size)

    fixed = f"--no-steer --cases {count} --pack {count} --jobs 1 --device none --save-cases saved --db new.db"
    with started(f"{options} {fixed}") as campaign:
        while campaign.poll() is None and len(saved()) < count:
            time.sleep(0.05)
    return {each.name: hashlib.sha256(each.read_bytes()).hexdigest()[:16] for each in saved()}


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_a_seed_gives_the_same_programs(name):
    campaign = CAMPAIGNS[name]
    require(*campaign["needs"])
    assert digests_of_programs(campaign["options"], len(campaign["digests"])) == campaign["digests"]
