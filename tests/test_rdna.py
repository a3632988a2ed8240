"""What the emulator does only for RDNA: instructions from assembly, and compiled kernels in both sizes of wave."""

import itertools

import numpy as np
import pytest
from support.assembled_kernel import LANES, assembled, run
from support.graphs import one_op
from support.patching import without
from support.planted import tampered

from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.devices.hip_standin.images import images_in
from lpfuzz.fuzzer.emulator.code_object import CodeObject
from lpfuzz.fuzzer.emulator.errors import KernelFaultError, UnknownInstructionError
from lpfuzz.fuzzer.execution.verdict import judge

CHIPS = ("gfx1100", "gfx1201")
LANE = np.arange(LANES, dtype=np.uint32)
VALUES = [1, -2, 3, 0.5, -0.25]
MATMUL = one_op("matmul", ("64x96xf16", VALUES), ("96x128xf16", VALUES[1:]), to="64x128xf32", equation="mk,kn->mn")
ROW_SUMS = one_op("reduce_sum", ("8x1024xf32", VALUES), to="8xf32", axes=(1,))
each_wave = pytest.mark.parametrize(("chip", "lanes"), list(itertools.product(CHIPS, (32, 64))))


@each_wave
def test_masks_have_a_bit_for_each_lane(chip, lanes):
    mask, saved = ("vcc_lo", "s6") if lanes == 32 else ("vcc", "s[6:7]")
    body = f"""
        v_cmp_lt_u32 {mask}, 40, v8
        s_and_saveexec_b{lanes} {saved}, {mask}
        s_cbranch_execz skipped
        v_mbcnt_lo_u32_b32 v9, -1, 0
        v_mbcnt_hi_u32_b32 v9, -1, v9
        v_cmpx_gt_u32 100, v8
        v_mov_b32 v10, 1
    skipped:
        s_mov_b{lanes} {mask.replace("vcc", "exec")}, {saved}
    """
    rows = run(assembled(body, chip, lanes=lanes), LANE)
    assert (rows[:, 1] == np.where(LANE > 40, LANE % lanes, 0)).all()
    assert (rows[:, 2] == ((LANE > 40) & (LANE < 100))).all()


@each_wave
def test_lanes_read_each_other(chip, lanes):
    body = """
        v_mov_b32_dpp v9, v8 dpp8:[7,6,5,4,3,2,1,0]
        v_mov_b32_dpp v10, v8 row_xmask:5 row_mask:0xf bank_mask:0xf
        v_add3_u32_e64_dpp v11, v8, v15, 1 row_share:3 row_mask:0xf bank_mask:0xf
        s_mov_b32 s6, 0x76543210
        v_permlanex16_b32 v12, v8, s6, 0xfedcba98
        v_xor_b32 v2, 33, v8
        v_lshlrev_b32 v2, 2, v2
        ds_bpermute_b32 v13, v2, v8
    """
    reach = 33 if (chip, lanes) == ("gfx1201", 64) else 1
    wanted = [LANE ^ 7, LANE ^ 5, LANE // 16 * 16 + 4, LANE ^ 16, LANE ^ reach]
    assert (wanted == run(assembled(body, chip, lanes=lanes), LANE)[:, 1:6].T).all()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_dual_instruction_reads_before_it_writes(chip):
    rows = run(assembled("v_dual_mov_b32 v8, v9 :: v_dual_add_nc_u32 v9, 0x1000, v8", chip, lanes=32), LANE, 2 * LANE)
    assert (rows[:, :2].T == [2 * LANE, LANE + 0x1000]).all()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_half_is_written_without_the_other(chip):
    # v_add_f16 v9.h, v8.l, v8.h, which this assembler cannot spell.
    body = ".long 0x65131108\n global_load_d16_b16 v10, v1, s[4:5]"
    pair, old = np.array([1.5, 2], np.float16).view(np.uint32), np.array([0x12345678], np.uint32)
    assert list(run(assembled(body, chip, lanes=32), pair, old, old)[0, 1:3]) == [0x43005678, 0x12343E00]


def test_the_scalar_alu_has_floats():
    body = """
        v_readfirstlane_b32 s6, v8
        s_fmaak_f32 s7, s6, s6, 0x3f000000
        v_s_rcp_f32 s8, s6
        s_cvt_f16_f32 s9, s7
        s_cmp_lt_f32 s6, 0
        s_cselect_b32 s8, s8, s7
        v_mov_b32 v9, s8
        v_mov_b32 v10, s9
    """
    rows = run(assembled(body, "gfx1201", lanes=32), np.repeat(np.float32([-4, 2]), 32))[::32]
    assert list(rows[:, 1].view(np.float32)) == [-0.25, 4.5]
    assert list(rows[:, 2]) == list(np.float16([16.5, 4.5]).view(np.uint16))


def test_only_rdna4s_maximum_drops_a_signalling_nan():
    sources = np.uint32([0x7F800001]), np.float32([2])
    old, new = (run(assembled("v_max_f32 v8, v8, v9", chip, lanes=32), *sources)[0, 0] for chip in CHIPS)
    assert (old, new) == (0x7FC00001, 0x40000000)


@pytest.mark.parametrize(("chip", "wait"), [("gfx1100", "s_waitcnt vmcnt(1)"), ("gfx1201", "s_wait_loadcnt 1")])
def test_a_store_does_not_count_among_the_loads(chip, wait):
    body = f"global_load_b32 v2, v1, s[4:5]\n {{}}\n {wait}\n v_mov_b32 v9, v2"
    assert run(assembled(body.format("global_load_b32 v3, v1, s[4:5]"), chip, lanes=32), LANE)[5, 1] == 5
    with pytest.raises(KernelFaultError, match=r"no wait on (vm|load)cnt covers .* when v2 is read"):
        run(assembled(body.format("global_store_b32 v1, v8, s[4:5] offset:8"), chip, lanes=32), LANE)


def test_a_load_into_one_half_leaves_the_other_free():
    body = "v_mov_b32 v2, v8\n global_load_d16_hi_b16 v2, v1, s[4:5]\n {}"
    assert run(assembled(body.format("v_cvt_u32_u16 v9, v2"), "gfx1100", lanes=32), LANE)[5, 1] == 5
    with pytest.raises(KernelFaultError, match=r"when v2\.h is read"):
        run(assembled(body.format("v_mov_b32 v9, v2"), "gfx1100", lanes=32), LANE)


def test_what_is_not_modelled_is_named():
    with pytest.raises(UnknownInstructionError, match=r"^v_sad_u8$"):
        run(assembled("v_sad_u8 v8, v8, v9, v10", "gfx1201", lanes=32))


@pytest.mark.parametrize(("chip", "removed"), [("gfx1100", "s_barrier"), ("gfx1201", "s_barrier_wait")])
def test_a_matmul_runs_through_wmma_and_needs_its_barriers(chip, removed, harness_for):
    harness = harness_for(chip)
    attempt = harness.alone(MATMUL.case(harness.configuration))
    assert judge(attempt, KnownBugs()).outcome == "pass" and "v_wmma" in harness.device.listing(attempt.pack.artifact)
    assert "waves race on LDS" in harness.run(without(attempt.pack, removed))[0].failure.log


@pytest.mark.parametrize("chip", CHIPS)
def test_iree_can_ask_for_waves_of_64(chip, harness_for):
    target = (
        f'#hal.executable.target<"rocm", "rocm-hsaco-fb", {{abi = "hip", iree_codegen.target_info = #iree_gpu.target<'
        f'arch = "{chip}", features = "", wgp = <compute = fp32|int32, storage = b32, subgroup = shuffle|arithmetic,'
        " subgroup_size_choices = [64], max_workgroup_sizes = [1024, 1024, 1024],"
        " max_thread_count_per_workgroup = 1024,"
        " max_workgroup_memory_bytes = 65536, max_workgroup_counts = [65535, 65535, 65535]>>}>"
    )
    heading = f'module attributes {{hal.device.targets = [#hal.device.target<"hip", [{target}]>]}} {{'
    harness = tampered(harness_for(chip), rewrite=lambda text: f"{heading} {text} }}")
    attempt = harness.alone(ROW_SUMS.case(harness.configuration))
    code = CodeObject(images_in(attempt.pack.artifact.data)[0])
    assert judge(attempt, KnownBugs()).outcome == "pass" and code.kernel(code.kernel_names[0]).lanes == 64
