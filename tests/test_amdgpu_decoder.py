"""The decoder against llvm-objdump, as benchmarks/decoder.py does on more kernels."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "decoder.py")))


@pytest.mark.parametrize("chip", benchmark.CHIPS)
def test_the_decoder_agrees_with_llvm_objdump(chip):
    objdump = benchmark.objdump_for(chip)
    if objdump is None:
        pytest.skip(f"{chip} needs llvm-objdump {benchmark.CHIPS[chip][0]} or later on PATH")
    comparison, images = (
        benchmark.Comparison(),
        benchmark.generated_images(chip, 0, "arithmetic,cast,matmul,softmax,movement"),
    )
    while comparison.kernels < 12:
        comparison.add(next(images), objdump)
    assert comparison.differences == []
    assert len(comparison.mnemonics) > 50
