"""The decoder against llvm-objdump, as benchmarks/decoder.py does on more kernels."""

import runpy
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from lpfuzz.fuzzer.emulator.chips import Chip
from lpfuzz.fuzzer.emulator.families import MEANINGS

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


@pytest.mark.parametrize("chip", Chip)
def test_no_two_meanings_have_one_name(chip):
    for lanes in chip.architecture.wave_sizes:
        names = Counter(row.name for row in MEANINGS if chip in row.chips and row.lanes in (None, lanes))
        assert [name for name, count in names.items() if count > 1] == []
