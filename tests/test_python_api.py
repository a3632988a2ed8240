"""`lpfuzz.judge`, `lpfuzz.assert_allowed` and `lpfuzz.check`."""

import numpy as np
import pytest
from support.graphs import one_op
from support.mlir_sources import SQUARE

import lpfuzz

X = np.array([1.001, 3], np.float16)


@pytest.mark.parametrize("program", [SQUARE, one_op("mulf", ("2xf16",), ("2xf16",)).program()], ids=["text", "graph"])
def test_one_ulp_is_told_from_the_right_result(program):
    inputs = [X] if program is SQUARE else [X, X]
    right = lpfuzz.judge(program, inputs, [X * X])
    assert (right.allowed, right.witness, right.checked, right.elements) == (True, None, 2, 2)
    wrong = lpfuzz.judge(program, inputs, [np.array([X[0] * X[0], 9.008], np.float16)], target="gfx942")
    assert (wrong.allowed, wrong.index, wrong.witness.reference) == (False, (1,), 9)
    with pytest.raises(AssertionError, match=r"(?s)1 of 2 elements of output 0.*Reference: 9\.0"):
        lpfuzz.assert_allowed(program, inputs, [np.array([X[0] * X[0], 9.008], np.float16)])


def test_an_exported_program_allows_eager_torch_and_no_more():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.GELU()).bfloat16()
    x = torch.randn(3, 8).bfloat16()
    program, y = torch.export.export(model, (x,)), model(x)
    lpfuzz.assert_allowed(program, [x], [y])
    assert not lpfuzz.judge(program, [x], [y * 1.25]).allowed


@pytest.mark.parametrize(
    ("program", "inputs", "outputs", "cause"),
    [
        (SQUARE, [X], [X.astype(np.float32)], "output 0 is 2xf16, and float32"),
        (SQUARE, [X, X], [X], "has 1 input"),
        (SQUARE[:60], [X], [X], "expected"),
        (SQUARE.replace("%x, %x", "%x, %x fastmath<fast>"), [X], [X], "lacks arith.mulf with fastmath"),
    ],
)
def test_what_cannot_be_judged_raises_and_never_passes(program, inputs, outputs, cause):
    with pytest.raises(ValueError, match=cause):
        lpfuzz.judge(program, inputs, outputs)


def test_bounds_that_would_hide_a_fault_give_a_warning():
    terms = np.random.default_rng(0).normal(size=(1, 4096)).astype(np.float16)
    program = one_op("reduce_sum", ("1x4096xf16",), to="1xf16", axes=(1,)).program()
    with pytest.warns(UserWarning, match="0 of them were checked"):
        lpfuzz.assert_allowed(program, [terms], [terms.sum(1)])


def test_check_answers_for_each_target_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "m.mlir").write_text(SQUARE)
    answers = lpfuzz.check(path, targets=["llvm-cpu", "gfx942"])
    assert [(each.target, each.outcome) for each in answers] == [("llvm-cpu", "pass"), ("gfx942", "pass")]
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(ValueError, match="gfx9000"):
        lpfuzz.check(path, targets=["gfx9000"])
