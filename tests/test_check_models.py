"""`check` on whole models, dispatch by dispatch."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.checking import check_file, notes_of, said_in, with_fault
from support.graphs import one_op

from lpfuzz.fuzzer.checking import torch_archive
from lpfuzz.fuzzer.checking.dispatches import forming
from lpfuzz.fuzzer.devices import archives
from lpfuzz.fuzzer.processes.child import Child
from lpfuzz.oracles import pieces
from lpfuzz.oracles.contracts import Contract
from lpfuzz.oracles.expectation import expect

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.fixture
def as_a_large_model(monkeypatch):
    """A small one then takes the same way."""
    monkeypatch.setattr(torch_archive, "_INLINE_BYTES", 0)
    monkeypatch.setattr(forming, "_MANY", 1)


def save(model, *inputs):
    torch.export.save(torch.export.export(model.eval(), inputs), "model.pt2")
    return "model.pt2"


def layers():
    torch.manual_seed(0)
    linear, nn = torch.nn.Linear, torch.nn
    model = nn.Sequential(linear(32, 48), nn.Tanh(), linear(48, 40), nn.Sigmoid(), linear(40, 8)).half()
    return save(model, torch.randn(16, 32).half())


def failing_layers(answer):
    return [row.layer for row in answer.dispatches if row.outcome != "pass"]


def test_a_model_gets_a_table_by_layer_and_agrees_with_eager_torch(as_a_large_model):
    status, (answer,) = check_file(layers())
    assert (status, answer["outcome"], {row["outcome"] for row in answer["dispatches"]}) == (0, "pass", {"pass"})
    assert {row["layer"] for row in answer["dispatches"]} >= {"0", "2", "4"}
    (limit,) = answer["dispatches"][-1]["limits"]
    assert limit["type"] == "f16" and 0 < limit["share"] == limit["peak"] / 65504 < 0.001
    assert "agrees with eager torch" in said_in(answer) and "trusted" not in said_in(answer)


def test_a_fault_in_one_kernel_is_pinned_to_its_layer(as_a_large_model):
    answer = with_fault(layers(), lambda text: text.replace("math.exp", "math.exp2"))
    assert (answer.outcome, failing_layers(answer)) == ("mismatch", ["2"])


def test_a_fault_in_the_torch_conversion_is_pinned_by_eager_torch(as_a_large_model, monkeypatch):
    imported = torch_archive._imported

    def converted_wrongly(*arguments):
        text, weights = imported(*arguments)
        return text.replace("torch.aten.sigmoid", "torch.aten.relu"), weights

    monkeypatch.setattr(torch_archive, "_imported", converted_wrongly)
    answer = with_fault(layers(), str)
    assert (answer.outcome, answer.compared_with, failing_layers(answer)) == ("mismatch", "eager torch", ["2"])


def test_a_fault_that_only_the_whole_has_is_not_vouched_for(as_a_large_model):
    answer = with_fault(layers(), lambda text: text.replace("torch.aten.sigmoid", "torch.aten.relu"))
    assert (answer.outcome, failing_layers(answer)) == ("mismatch", [])
    assert any("Each dispatch is right alone" in note.text for note in answer.notes)


def test_each_op_that_does_not_compile_is_listed_and_the_rest_is_judged():
    class Masked(torch.nn.Module):
        def forward(self, x, weight):
            kept = torch.isfinite(x) & x.new_ones((), dtype=torch.bool)
            return torch.where(kept, x, 0.0) @ weight

    status, (answer,) = check_file(save(Masked(), torch.randn(8, 8), torch.randn(8, 8)), "--no-reduce")
    *cut, last = answer["dispatches"]
    assert (status, answer["outcome"], last["outcome"]) == (1, "error", "pass")
    assert len({row["finding"] for row in cut if row["outcome"] == "error"}) > 1
    assert "agrees with eager torch" in said_in(answer)


DECODER = """!x = tensor<4x32xf16>
!wide = tensor<4x32xf32>
#all = affine_map<(m, n) -> (m, n)>
#one = affine_map<(m, n) -> ()>
util.global private @up = #flow.parameter.named<"model"::"up"> : tensor<32x32xf8E4M3FNUZ>
util.global private @down = #flow.parameter.named<"model"::"down"> : tensor<32x32xf8E4M3FNUZ>
func.func private @linear(%x: tensor<4x32xf8E4M3FNUZ>, %w: tensor<32x32xf8E4M3FNUZ>) -> !wide {
  %zero = arith.constant dense<0.0> : !wide
  %r = linalg.matmul ins(%x, %w : tensor<4x32xf8E4M3FNUZ>, tensor<32x32xf8E4M3FNUZ>) outs(%zero : !wide) -> !wide
  return %r : !wide
}
func.func @main(%x: !x, %scale: tensor<f32>) -> !x {
  %up = util.global.load @up : tensor<32x32xf8E4M3FNUZ>
  %down = util.global.load @down : tensor<32x32xf8E4M3FNUZ>
  %narrow = arith.truncf %x : !x to tensor<4x32xf8E4M3FNUZ>
  %hidden = call @linear(%narrow, %up) : (tensor<4x32xf8E4M3FNUZ>, tensor<32x32xf8E4M3FNUZ>) -> !wide
  %e = tensor.empty() : tensor<4x32xf8E4M3FNUZ>
  %quantised = linalg.generic {indexing_maps = [#all, #one, #all], iterator_types = ["parallel", "parallel"]}
      ins(%hidden, %scale : !wide, tensor<f32>) outs(%e : tensor<4x32xf8E4M3FNUZ>) {
  ^bb0(%h: f32, %s: f32, %_: f8E4M3FNUZ):
    %scaled = arith.divf %h, %s : f32
    %q = arith.truncf %scaled : f32 to f8E4M3FNUZ
    linalg.yield %q : f8E4M3FNUZ
  } -> tensor<4x32xf8E4M3FNUZ>
  %out = call @linear(%quantised, %down) : (tensor<4x32xf8E4M3FNUZ>, tensor<32x32xf8E4M3FNUZ>) -> !wide
  %half = arith.truncf %out : !wide to !x
  %r = arith.addf %x, %half : !x
  return %r : !x
}
"""


@pytest.mark.parametrize("is_large", [False, True])
def test_a_scale_that_overflows_is_traced_to_its_op_and_the_compiler_is_cleared(is_large, monkeypatch):
    monkeypatch.setattr(forming, "_MANY", 1 if is_large else 64)
    random, child = np.random.default_rng(0), Child()
    weights = {name: random.normal(size=(32, 32)).astype(ml_dtypes.float8_e4m3fnuz) for name in ("up", "down")}
    child.call(archives.write, Path("layer.irpa").absolute(), weights)
    child.stop()
    random.normal(size=(4, 32)).astype(np.float16).tofile("x.bin")
    np.float32(0.06).tofile("scale.bin")
    Path("layer.mlir").write_text(DECODER)
    inputs = ("--input", "4x32xf16=@x.bin", "--input", "f32=@scale.bin", "--parameters", "model=layer.irpa")
    status, (answer,) = check_file("layer.mlir", "--target", "gfx942", *inputs)
    (line, text) = next(note for note in notes_of(answer) if "itself first makes NaN" in note[1])
    assert (status, answer["outcome"], line) == (0, "pass", 22) and "exceeds 240" in text
    assert "compiler agrees" in text or "compiler is not to blame" in text
    assert [row["overflow"]["line"] for row in answer["dispatches"] if row["overflow"]] == [22]


def test_the_oracle_gives_the_same_in_pieces(monkeypatch):
    random = np.random.default_rng(0)
    operands = ("4x8xf16", random.normal(size=32)), ("8x50xf16", random.normal(size=400))
    graph = one_op("matmul", *operands, to="4x50xf16", equation="mk,kn->mn")
    monkeypatch.setattr(pieces, "PIECE_ELEMENTS", 64)
    (whole,), (joined,) = (
        how(graph.program(), graph.inputs(), Contract()) for how in (expect, pieces.expect_in_pieces)
    )
    assert all(np.array_equal(getattr(whole, part), getattr(joined, part)) for part in ("low", "high", "nan"))


def test_a_stock_export_from_the_hub_is_judged():
    transformers = pytest.importorskip("transformers")
    try:
        model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    except OSError as error:
        pytest.skip(f"the model hub cannot be reached: {error}")
    ids = torch.tensor([[101, 7592, 1010, 2088, 999, 102, 0, 0]])
    _, (answer,) = check_file(save(model.half(), ids, (ids > 0).long()), "--no-reduce")
    rows = [row for row in answer["dispatches"] if "dispatch" in row["name"]]
    assert len(rows) > 100 and sum(row["outcome"] == "pass" for row in rows) >= 0.9 * len(rows)
    assert "encoder.layer.5.output.dense" in {row["layer"] for row in rows} and "eager torch" in said_in(answer)
