"""The emulator's fp8 and fp4 conversion instructions, against rational arithmetic."""

import itertools

import numpy as np
import pytest
from support.exact_model import MODELS, number

from lpfuzz.fuzzer.emulator.chips import Chip
from lpfuzz.fuzzer.emulator.decoder import decode
from lpfuzz.fuzzer.emulator.families.mfma import LANES
from lpfuzz.fuzzer.emulator.floats import mode_of
from lpfuzz.fuzzer.emulator.instruction import EXEC, FIRST_VGPR
from lpfuzz.fuzzer.emulator.listing import format_instruction
from lpfuzz.fuzzer.emulator.waves import Registers, Waves, uniform

KEEPS_SUBNORMALS = mode_of(0x3F0)
OLD = 0x12345678
V0, V1, V2 = (FIRST_VGPR + each for each in range(3))

each_format = pytest.mark.parametrize(
    ("chip", "name", "model"),
    [
        (Chip.GFX942, "fp8", MODELS["f8E4M3FNUZ"]),
        (Chip.GFX942, "bf8", MODELS["f8E5M2FNUZ"]),
        (Chip.GFX950, "fp8", MODELS["f8E4M3FN"]),
        (Chip.GFX950, "bf8", MODELS["f8E5M2"]),
    ],
)


def executed(chip, words, text, *sources):
    """Runs an instruction on v0, v1 and v2, and gives v4 and v5. Its text checks the words."""
    instruction = decode(np.array(words, "<u4").tobytes(), 0, chip)
    assert format_instruction(instruction) == text
    count = -(-len(sources[0]) // LANES)
    registers = Registers({EXEC: uniform(-1), EXEC + 1: uniform(-1), FIRST_VGPR + 4: uniform(OLD)})
    for at, each in enumerate(sources):
        registers[FIRST_VGPR + at] = np.resize(each.view(np.uint32), (count, LANES))
    waves = Waves(None, np.arange(count)[:, None], registers, KEEPS_SUBNORMALS, 0)
    with np.errstate(all="ignore"):
        instruction.opcode.bind(instruction)(waves)
    return [waves.spread(registers[FIRST_VGPR + at]).ravel()[: len(sources[0])] for at in (4, 5)]


def spelled(numbers):
    """As text, zeros of two signs differ and NaN equals NaN."""
    return [repr(float(each)) for each in numbers]


def hard_to_round(model):
    """Every number, every tie, the tie past the largest number, and the f32 on each side of these."""
    sizes = sorted(each for each in map(model.decode, range(128)) if each <= model.largest)
    sizes.append(2 * sizes[-1] - sizes[-2])
    points = np.array([*sizes, *((a + b) / 2 for a, b in itertools.pairwise(sizes)), 1e30], np.float32)
    around = [np.nextafter(points, np.float32(towards)) for towards in (0, np.inf)]
    positive = np.concatenate([points, *around, np.array([np.inf, np.nan], np.float32)])
    return np.concatenate([positive, -positive])


def assert_rounded(model, register, half, low, high):
    assert set(register >> 16 * (1 - half) & 0xFFFF) == {OLD >> 16 * (1 - half) & 0xFFFF}
    for byte, source in enumerate((low, high), start=2 * half):
        codes = (register >> 8 * byte & 0xFF).tolist()
        assert spelled(map(model.decode, codes)) == spelled(model.round(number(each)) for each in source)


@each_format
def test_every_code_widens_exactly_from_every_byte(chip, name, model):
    codes = np.stack([np.roll(np.arange(256, dtype=np.uint8), 50 * byte) for byte in range(4)], 1)
    source, is_bf8 = codes.view(np.uint32).ravel(), name == "bf8"
    wanted = [spelled(map(model.decode, each)) for each in codes.T.tolist()]
    for byte in range(4):
        words = (0x7E08A8F9 + (is_bf8 << 9), 0x600 | byte << 16)
        result, _ = executed(chip, words, f"v_cvt_f32_{name}_sdwa v4, v0 src0_sel:BYTE_{byte}", source)
        assert spelled(result.view(np.float32)) == wanted[byte]
    for half in range(2):
        words = (0x7E08ACF9 + (is_bf8 << 9), 0x600 | (4 + half) << 16)
        pair = executed(chip, words, f"v_cvt_pk_f32_{name}_sdwa v[4:5], v0 src0_sel:WORD_{half}", source)
        assert [spelled(each.view(np.float32)) for each in pair] == wanted[2 * half : 2 * half + 2]


@each_format
@pytest.mark.parametrize("half", [0, 1])
def test_narrowing_rounds_to_nearest_even_and_keeps_the_other_half(chip, name, model, half):
    low = hard_to_round(model)
    words = (0xD2A20004 + ((name == "bf8") << 16) | half << 14, V0 | V1 << 9)
    text = f"v_cvt_pk_{name}_f32 v4, v0, v1" + " op_sel:[0,0,1]" * half
    assert_rounded(model, executed(chip, words, text, low, low[::-1])[0], half, low, low[::-1])


@pytest.mark.parametrize(("name", "model"), [("fp8", MODELS["f8E4M3FN"]), ("bf8", MODELS["f8E5M2"])])
def test_scaled_narrowing_divides_by_the_exponent_of_the_scale(name, model):
    low = hard_to_round(model)
    words = (0xD2350004 + ((name == "bf8") << 16), V0 | V1 << 9 | V2 << 18)
    text = f"v_cvt_scalef32_pk_{name}_f32 v4, v0, v1, v2"
    result, _ = executed(Chip.GFX950, words, text, 8 * low, -8 * low, np.array([11], np.float32))
    assert_rounded(model, result, 0, low, -low)


def test_fp4_narrows_to_nearest_even_and_saturates():
    numbers = np.array([0, 0.25, 0.26, 0.75, 1.25, 1.75, 2.5, 2.51, 3.5, 5, 5.01, 7, np.inf], np.float32)
    codes = [0, 0, 1, 2, 2, 4, 4, 5, 6, 6, 7, 7, 7]
    words, text = (0xD23D4004, V0 | V1 << 9 | V2 << 18), "v_cvt_scalef32_pk_fp4_f32 v4, v0, v1, v2 op_sel:[0,0,0,1]"
    result, _ = executed(Chip.GFX950, words, text, 4 * numbers, -4 * numbers, np.array([4], np.float32))
    assert result.tolist() == [OLD & 0xFF00FFFF | (code | (code | 8) << 4) << 16 for code in codes]


def test_fp4_widens_exactly():
    values, codes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6]), np.arange(8, dtype=np.uint32)
    words, text = (0xD23F0804, V0 | V1 << 9), "v_cvt_scalef32_pk_f32_fp4 v[4:5], v0, v1 op_sel:[1,0,0]"
    pair = executed(Chip.GFX950, words, text, (codes | (codes | 8) << 4) << 8, np.array([4], np.float32))
    assert [spelled(each.view(np.float32)) for each in pair] == [spelled(4 * values), spelled(-4 * values)]
