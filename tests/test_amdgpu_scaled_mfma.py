"""gfx950's scaled MFMA, against the lane layout that AMD checks on an MI350 in rocjitsu's test corpus."""

import struct

import ml_dtypes
import numpy as np
import pytest

from lpfuzz.fuzzer.emulator.chips import Chip
from lpfuzz.fuzzer.emulator.decoder import decode
from lpfuzz.fuzzer.emulator.families.fragments import EXECUTED
from lpfuzz.fuzzer.emulator.families.mfma import LANES
from lpfuzz.fuzzer.emulator.floats import mode_of
from lpfuzz.fuzzer.emulator.instruction import FIRST_VGPR
from lpfuzz.fuzzer.emulator.waves import Registers, Waves

FORMATS = {"fp8": (0, ml_dtypes.float8_e4m3fn), "bf8": (1, ml_dtypes.float8_e5m2), "fp4": (4, ml_dtypes.float4_e2m1fn)}
A, B, SCALE_A, SCALE_B, C = 0, 8, 16, 17, 32


def encoded(side, a, b):
    def sources(*registers):
        return sum(FIRST_VGPR + register << 9 * at for at, register in enumerate(registers))

    product = 0xD3800000 | (45 if side == 16 else 46) << 16 | 1 << 11 | FORMATS[a][0] << 8 | C
    return struct.pack("<4I", 0xD3AC0000, sources(SCALE_A, SCALE_B), product, sources(A, B, C) | FORMATS[b][0] << 29)


def in_lanes(rows, of):
    """[64, registers]"""
    side, depth = rows.shape
    row, k = np.indices(rows.shape)
    slots = np.zeros((LANES, 32), np.uint8)
    bits = rows.astype(np.float32).astype(FORMATS[of][1]).view(np.uint8)
    if of == "fp4":
        slots[k // 32 * side + row, k % 32] = bits
        return (slots[:, ::2] | slots[:, 1::2] << 4).view(np.uint32)
    half, within = divmod(k, depth // 2)
    slots[within // 16 * side + row, half * 16 + k % 16] = bits
    return slots.view(np.uint32)


@pytest.mark.parametrize("side", [16, 32])
@pytest.mark.parametrize(("a", "b"), [("fp8", "fp8"), ("bf8", "fp8"), ("fp4", "fp4"), ("fp8", "fp4"), ("fp4", "bf8")])
def test_each_block_of_a_row_gets_its_own_scale(side, a, b):
    random, depth = np.random.default_rng(0), 2048 // side
    left, right = random.integers(-4, 5, (2, side, depth))
    exponents = random.integers(124, 131, (2, side, depth // 32))
    words = {A: in_lanes(left, a), B: in_lanes(right, b), C: np.zeros((LANES, side * side // LANES), np.uint32)}
    words |= {SCALE_A: exponents[0].T.reshape(LANES, 1), SCALE_B: exponents[1].T.reshape(LANES, 1)}
    registers = Registers(
        (FIRST_VGPR + first + at, column[None].astype(np.uint32))
        for first, columns in words.items()
        for at, column in enumerate(columns.T)
    )
    instruction, key = decode(encoded(side, a, b), 0, Chip.GFX950), f"v_mfma_scale_f32_{side}x{side}x{depth}_f8f6f4"
    before = EXECUTED[key, a, b]
    instruction.opcode.bind(instruction)(Waves(None, np.zeros((1, 1), np.uint32), registers, mode_of(0xF0), 0))

    scales = np.exp2(exponents - 127.0).repeat(32, 2)
    i, j = np.indices((side, side))
    register, lane = divmod(i // 4 * side + j, LANES)
    results = np.array([registers[FIRST_VGPR + C + at][0] for at in range(side * side // LANES)]).view(np.float32)
    assert np.array_equal(results[4 * register + i % 4, lane], (left * scales[0]) @ (right * scales[1]).T)
    assert EXECUTED[key, a, b] == before + 1
