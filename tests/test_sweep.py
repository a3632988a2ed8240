"""`lpfuzz sweep` tries each elementwise op in each type, and says how accurate it is."""

import json

import numpy as np
import pytest
from support.command_line import lpfuzz

from lpfuzz.corpus.database.grid import grid_of
from lpfuzz.corpus.database.store import Store
from lpfuzz.fuzzer.compilers.table import profile_of
from lpfuzz.generators.building.space import ProgramSpace
from lpfuzz.generators.building.sweep import swept_inputs, swept_programs
from lpfuzz.generators.formats import BF16, F16, F32
from lpfuzz.generators.graph import ops
from lpfuzz.generators.graph.ops import Form
from lpfuzz.oracles.accuracy import max_ulps
from lpfuzz.reports.dashboard.app import create_app


def swept(op, *types):
    own = (each for each in swept_programs(ProgramSpace()) if each.op is op)
    return [each.program for each in own if tuple(element.name for element in each.types) == types]


def test_it_has_every_elementwise_op_on_floats():
    wanted = {op for op in ops.OPS.values() if op.is_elementwise and op.form not in (Form.CONSTANT, Form.INTEGER)}
    assert {each.op for each in swept_programs(ProgramSpace())} == wanted - {
        ops.EXTSI,
        ops.EXTUI,
        ops.TRUNCF_TOWARD_ZERO,
    }


@pytest.mark.parametrize(("op", "name"), [(ops.TANH, "bf16"), (ops.DIVF, "f8E5M2")])
def test_it_tries_every_pattern_of_16_bits_in_both_spellings(op, name):
    programs = swept(op, name)
    assert len({program.nodes[0].spelling for program in programs}) == 2
    for program in programs:
        (inputs,) = swept_inputs(program)
        bits = np.stack([array.view(f"u{array.itemsize}").ravel() for array in inputs])
        assert np.unique(bits, axis=1).shape[1] == 1 << 16


def test_ulps_are_steps_of_the_type_and_leave_out_what_may_be_flushed():
    def error(element, given, actual, reference):
        return max_ulps([element.cast(given)], element.cast(actual), element.cast(reference))

    assert error(F16, [1, 1], [1, 2 + 6 / 1024], [1, 2]) == 3
    assert error(BF16, [1, 1], [-0.0, -1], [0.0, -1 - 1 / 128]) == 1
    assert error(F32, [1e-40, 1, 1], [0, 0, 1], [1, 1e-40, 1]) == 0
    assert error(F32, [np.nan], [0], [np.nan]) is None


@pytest.fixture(scope="module")
def casts(tmp_path_factory):
    database = tmp_path_factory.mktemp("sweep") / "db"
    options = ("--dtypes", "f32,f16,f8E4M3FNUZ", "--ops", "cast", "--frontend", "linalg", "--jobs", 1)
    result = lpfuzz("sweep", *options, "--json", "--db", database)
    return database, {(cell["op"], *cell["types"]): cell for cell in json.loads(result.stdout)}, result.stderr


def test_each_cell_has_its_outcome_its_error_and_its_finding(casts):
    database, cells, _ = casts
    assert len(cells) == 6
    right = cells["truncf", "f32", "f16"]
    assert (right["target"], right["outcome"], right["max_ulps"], right["finding"]) == ("llvm-cpu", "pass", 0, None)
    with Store(database) as store:
        for key, outcome, entry in ((("truncf", "f32"), "mismatch", 3), (("truncf", "f16"), "error", 47)):
            cell = cells[*key, "f8E4M3FNUZ"]
            assert (cell["outcome"], store.finding(cell["finding"]).known_as) == (outcome, entry)


def test_the_terminal_and_the_grid_show_the_matrix(casts):
    database, cells, printed = casts
    row = next(line for line in printed.splitlines() if line.startswith("truncf f32"))
    assert row.split()[2:5] == ["0", "wrong", f"#{cells['truncf', 'f32', 'f8E4M3FNUZ']['finding']}"]
    with Store(database) as store:
        assert grid_of(store.connection, "llvm-cpu")["truncf", "f16"].max_ulps == 0
    assert "truncf in f16: passing" in (page := create_app(database, profile_of).test_client().get("/grid").text)
    assert "worst error 0 ulps" in page


def test_merging_keeps_it(casts, tmp_path):
    assert lpfuzz("merge", casts[0], "--db", tmp_path / "db").exit_code == 0
    with Store(casts[0]) as theirs, Store(tmp_path / "db") as ours:
        assert grid_of(ours.connection, "llvm-cpu") == grid_of(theirs.connection, "llvm-cpu")


def test_a_group_without_elementwise_ops_is_refused(tmp_path):
    result = lpfuzz("sweep", "--ops", "matmul", "--db", tmp_path / "db")
    assert result.exit_code == 2 and "arithmetic, cast, math, compare" in result.stderr
