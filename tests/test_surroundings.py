"""Commands on the machines that people have: read-only folders, signals, NFS and several GPUs."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from support.command_line import COMMAND, lpfuzz, lpfuzz_unable_to_write

from lpfuzz.corpus.cases.outcomes import Status
from lpfuzz.corpus.database.store import Store
from lpfuzz.fuzzer.processes import gpus
from lpfuzz.fuzzer.processes.pool import LocalPool

SQUARE = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.mulf %x, %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}"""


@pytest.mark.parametrize("suffixes", [[""], ["", "-wal"], ["", "-wal", "-shm"]])
def test_a_database_in_a_read_only_folder_is_listed_and_exported(night, tmp_path, suffixes):
    (folder := tmp_path / "shared").mkdir()
    with Store(night.path) as store:
        with store.transaction():
            store.history.mark([night.error], Status.REPORTED)
        if suffixes == [""]:
            store.connection.execute("pragma wal_checkpoint(truncate)")
        for suffix in suffixes:
            Path(shutil.copy(f"{night.path}{suffix}", folder)).chmod(0o444 if suffix else 0o644)
    folder.chmod(0o555)
    db = ["--db", folder / night.path.name]
    listed = lpfuzz_unable_to_write(folder, "findings", "--json", *db)
    assert [each["status"] for each in json.loads(listed.stdout)] == ["new", "reported"], listed.stderr
    assert lpfuzz_unable_to_write(folder, "export", "--all", "-o", tmp_path / "out", *db).returncode == 0
    assert len(list(tmp_path.glob("out/*/report.md"))) == 2
    refused = lpfuzz_unable_to_write(folder, "mark", night.error, "fixed", *db)
    assert refused.returncode == 3 and "Cannot write to" in refused.stderr


def test_a_long_list_says_what_each_findings_own_page_does(night):
    night.add_copies(310)
    db = ["--db", night.path]
    for _with_and_without_summaries in range(2):
        listed = json.loads(lpfuzz("findings", "--json", *db).stdout)
        for at in (0, 1, -1):
            assert listed[at] == json.loads(lpfuzz("show", listed[at]["id"], "--json", *db).stdout)
        assert night.execute("select count(*) >= 312 from summaries") == [(1,)]
    night.execute("update cases set document = json_set(document, '$.log', 'another')")
    assert {each["log"] for each in json.loads(lpfuzz("findings", "--json", *db).stdout)} == {"another"}
    long, short = (lpfuzz("findings", *only, *db).stdout.splitlines() for only in ([], ["--kind=mismatch"]))
    assert len(long) == 313 and [line.split() for line in long[:2]] == [line.split() for line in short]


def test_check_leaves_no_files_after_sigterm(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    (tmp_path / "square.mlir").write_text(SQUARE)
    command = [*COMMAND, "check", "square.mlir", "--target=gfx942"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(scratch)}) as check:
        while check.poll() is None and not any(scratch.glob("*/*/*")):
            time.sleep(0.01)
        check.terminate()
    assert check.returncode == 128 + signal.SIGTERM and not any(scratch.iterdir())


def test_the_slurm_recipe_keeps_the_database_off_the_shared_disk(night, tmp_path, monkeypatch):
    def run(command, check):
        if "--scheduler" not in command:
            return lpfuzz(*command[1:])
        database = Path(command[command.index("--db") + 1])
        assert database.is_relative_to(local)
        return shutil.copy(night.path, database)

    (local := tmp_path / "local").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "dask_jobqueue", MagicMock())
    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(tempfile, "mkdtemp", lambda dir: str(local))
    page = (Path(__file__).parents[1] / "docs/clusters.md").read_text()
    exec(re.search(r"### Slurm.*?```python\n(.*?)```", page, re.S)[1], {})
    assert len(json.loads(lpfuzz("findings", "--json").stdout)) == 2


def _visible_gpu(meeting):
    Path(meeting, str(os.getpid())).touch()
    while len(os.listdir(meeting)) < 3:
        time.sleep(0.01)
    return os.environ.get("HIP_VISIBLE_DEVICES")


def test_jobs_take_turns_among_the_gpus_that_are_like_the_first(tmp_path, monkeypatch):
    for node, version in ((0, 0), (2, 90402), (3, 110000), (10, 90402)):
        (tmp_path / str(node)).mkdir()
        (tmp_path / f"{node}/properties").write_text(f"simd_count 416\ngfx_target_version {version}\n")
    monkeypatch.setattr(gpus, "KFD_NODES", tmp_path)
    monkeypatch.setattr(gpus, "nvidia_gpus", list)
    for name in ("HIP", "ROCR", "CUDA"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    (meeting := tmp_path / "meeting").mkdir()
    with LocalPool(3) as pool:
        assert sorted(pool.map(_visible_gpu, [meeting] * 3)) == ["0", "0", "2"]

    def turns(variable):
        return [gpus.gpu_variables(job).get(variable) for job in range(3)]

    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2,0")
    assert turns("HIP_VISIBLE_DEVICES") == ["0", "1", "0"]
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert turns("HIP_VISIBLE_DEVICES") == [None] * 3
    monkeypatch.setattr(gpus, "nvidia_gpus", lambda: [90] * 4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert turns("CUDA_VISIBLE_DEVICES") == ["3", "1", "3"]


def test_help_groups_the_options_of_a_campaign():
    for command in ([], ["run"]):
        budget = lpfuzz(*command, "--help").stdout.partition("Budget:\n")[2].partition("\n\n")[0]
        assert "--hours" in budget and "--dtypes" not in budget
