"""Whatever happens to a campaign, it loses nothing that it has reported, and leaves nothing behind."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
from support.graphs import one_op
from support.planted import campaign, tampered
from support.processes import FAILING, FAILING_SOON, PASSING, Running, are_gone, compilers_under, until

from lpfuzz.corpus.cases.case import Failure
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.database.store import Store
from lpfuzz.corpus.tally import LOST_WORKER
from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler
from lpfuzz.fuzzer.processes.limits import Limits
from lpfuzz.fuzzer.processes.pool import WORKER_LIMITS, LocalPool, LostWorkerError
from lpfuzz.fuzzer.processes.scratch import scratch_folder
from lpfuzz.generators.errors import MachineError
from lpfuzz.generators.graph.serialisation import program_from_json


def test_after_kill_9_the_next_run_cleans_up_and_finishes_the_triage(tmp_path):
    with Running(tmp_path, *FAILING, "--jobs", 2, "--pack", 3) as run:
        run.wait_for("Finding 1")
        until(lambda: compilers_under(run.process), "a compiler")
        family = run.process.children(recursive=True)
        run.process.kill()
        until(lambda: are_gone(family), "the workers end", 10)
        run.assert_nothing_reported_is_lost()
        assert list(run.scratch.iterdir())
    with Store(tmp_path / "lpfuzz.db") as store:
        assert list(store.pending())

    with Running(tmp_path, *PASSING, "--cases", 1) as run:
        assert run.summary()["pending"] == 0
        assert list(run.scratch.iterdir()) == []
    with Store(tmp_path / "lpfuzz.db") as store:
        assert list(store.pending()) == [] and all(each.is_reduced for each in store.findings())


def test_sigterm_ends_it_with_a_summary(tmp_path):
    with Running(tmp_path, *PASSING) as run:
        run.wait_for("Fuzzing")
        until(lambda: compilers_under(run.process), "a compiler")
        family = run.process.children(recursive=True)
        run.process.terminate()
        assert run.summary()["faults"] == 0
        until(lambda: are_gone(family), "the workers end", 10)
        assert list(run.scratch.iterdir()) == []


def test_a_killed_worker_costs_only_its_own_unit(tmp_path):
    with Running(tmp_path, *PASSING, "--cases", 6, "--pack", 2, "--jobs", 1) as run:
        run.wait_for("Fuzzing")
        until(lambda: run.process.children(), "a worker")[0].kill()
        summary = run.summary()
    counts = summary["targets"]["llvm-cpu"]
    assert (counts["outcomes"], counts["unchecked_because"]) == ({"pass": 4, "unchecked": 2}, {LOST_WORKER: 2})
    assert (summary["findings"], summary["faults"]) == (0, 0)


def test_a_suspended_worker_is_replaced():
    with LocalPool(1, replace(WORKER_LIMITS, idle_seconds=2)) as pool:
        first = pool.submit(os.getpid).result()
        with pytest.raises(LostWorkerError):
            pool.submit(os.kill, first, signal.SIGSTOP).result()
        assert pool.submit(os.getpid).result() != first


def grow():
    held = b"x" * (300 << 20)
    time.sleep(600)
    return held


def test_a_worker_that_outgrows_its_memory_is_replaced(monkeypatch):
    monkeypatch.setattr("lpfuzz.fuzzer.processes.child._MAX_RESIDENT_BYTES", 250 << 20)
    with LocalPool(1) as pool:
        with pytest.raises(LostWorkerError):
            pool.submit(grow).result()
        assert pool.submit(max, 1, 2).result() == 2


@pytest.mark.parametrize(("script", "outcome"), [("sleep 600", "timeout"), ("kill -STOP $$", "unchecked")])
def test_a_compiler_that_does_nothing_is_ended(script, outcome, cpu, tmp_path):
    (fake := tmp_path / "iree-compile").write_text(f"#!/bin/sh\n{script}\n")
    fake.chmod(0o755)
    harness = replace(cpu, compiler=IreeCompiler(fake, "0"), limits=Limits(idle_seconds=2))
    assert harness.alone(one_op("negf", ("4xf32",)).case(cpu.configuration)).failure.outcome == outcome


def in_small_disk(folder):
    """A command prefix that mounts a file system for that command alone."""
    folder.mkdir(exist_ok=True)
    prefix = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m none "$0" && exec "$@"', str(folder)]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this machine lets no user mount a file system")
    return prefix


@pytest.mark.parametrize(("disk", "message"), [("data", "disk is full"), ("tmp", "TMPDIR")])
def test_a_full_disk_stops_the_run_with_its_cause(disk, message, tmp_path):
    (tmp_path / "data").mkdir()
    with Running(tmp_path, *FAILING_SOON, "--db", "data/db", before=in_small_disk(tmp_path / disk)) as run:
        run.wait_for("Finding 1")
        # The open folder keeps the file system alive after the run.
        handle = os.open(f"/proc/{run.process.pid}/root{tmp_path / disk}", os.O_RDONLY)
        mounted = f"/proc/self/fd/{handle}"
        with open(f"{mounted}/filler", "wb", buffering=0) as filler:

            def has_ended():
                try:
                    filler.write(bytes(24 << 20))
                except OSError:
                    return run.process.poll() is not None

            until(has_ended, "the run end")
        assert run.process.returncode == 3
        assert (message in run.log or "No space left" in run.log) and "Traceback" not in run.log
        if disk == "data":
            shutil.copytree(mounted, tmp_path / "data", ignore=shutil.ignore_patterns("filler"), dirs_exist_ok=True)
        os.close(handle)
        run.assert_nothing_reported_is_lost(tmp_path / "data/db")
    with Store(tmp_path / "data/db") as store:
        assert {each.kind for each in store.findings()} <= {"error", "mismatch"}


def test_a_used_up_quota_stops_the_run_with_its_cause(tmp_path):
    with Running(tmp_path, *FAILING_SOON) as run:
        run.wait_for("Finding 1")
        family = run.process.children(recursive=True)
        run.process.rlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))
        assert run.process.wait(240) == 3
        assert "Cannot write to lpfuzz.db" in run.log and "Traceback" not in run.log
        run.assert_nothing_reported_is_lost()
        until(lambda: are_gone(family), "the workers end", 10)


def test_a_locked_database_stops_the_run_with_its_cause(cpu, tmp_path, monkeypatch):
    monkeypatch.setattr("lpfuzz.corpus.database.opening._LOCK_WAIT_SECONDS", 0.1)
    with Store(tmp_path / "db", create=True), closing(sqlite3.connect(tmp_path / "db")) as other:
        locking = tampered(cpu, answer=lambda _source: other.execute("begin immediate") and None)
        with pytest.raises(MachineError, match="database is locked"):
            campaign(locking, tmp_path / "db", 1, "f32,f16", "cast")


def test_the_scratch_folder_of_a_living_run_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with scratch_folder() as first, scratch_folder() as second:
        assert first.is_dir() and second.is_dir()
    assert list(tmp_path.iterdir()) == []


def test_without_steering_any_number_of_jobs_gives_the_same(tmp_path):
    def outcome_with(jobs):
        (folder := tmp_path / str(jobs)).mkdir()
        options = ["--no-steer", "--no-reduce", "--cases", 8, "--pack", 2, "--save-cases", "cases", "--jobs", jobs]
        with Running(folder, *FAILING, *options) as run:
            counts = run.summary()["targets"]["llvm-cpu"]
        del counts["known_hits"]
        return counts, {each.name: each.read_text() for each in (folder / "cases").iterdir()}

    counts, programs = outcome_with(1)
    assert len(counts["outcomes"]) > 1 and len(programs) == 8
    assert outcome_with(3) == (counts, programs)


def test_a_known_slow_compile_is_not_paid_for_again(cpu, tmp_path):
    def answer(source):
        return Failure(Outcome.TIMEOUT, "") if "truncf" in source.text else None

    harness = replace(tampered(cpu, answer=answer), device=None)
    for _ in range(2):
        _, findings = campaign(harness, tmp_path / "db", 60, "f32,f16", "cast", 1)
    assert {each.kind for each in findings} == {"timeout"}
    harness.compiler.sources.clear()
    progress, _ = campaign(harness, tmp_path / "db", 60, "f32,f16", "cast", 1)
    assert progress.targets["llvm-cpu"].tally.compiled > 30
    assert not any("truncf" in each.text for each in harness.compiler.sources)


def test_a_fault_of_our_own_is_stored_with_its_case(cpu, tmp_path, monkeypatch):
    monkeypatch.setattr("lpfuzz.corpus.cases.case.expect", lambda *_: 1 / 0)
    progress, findings = campaign(cpu, tmp_path / "db", 1, "f32,f16", "cast")
    with Store(tmp_path / "db") as store:
        ((traceback, document),) = store.connection.execute("select traceback, document from faults")
    case = json.loads(document)
    assert (progress.faults, findings) == (1, []) and "ZeroDivisionError" in traceback
    assert len(program_from_json(case["program"]).inputs) == len(case["input_sets"][0])


def test_the_kernel_ends_a_worker_before_its_coordinator():
    with LocalPool(1) as pool:
        pids = psutil.Process().pid, pool.submit(os.getpid).result()
        own, workers = (int(subprocess.check_output(["cat", f"/proc/{each}/oom_score_adj"])) for each in pids)
    assert workers > own or own == 1000
