"""Runs a few lines of assembly on the emulator, as a kernel that LLVM's assembler and linker have made."""

import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from lpfuzz.fuzzer.compilers.iree.builds import build_named
from lpfuzz.fuzzer.emulator.code_object import CodeObject
from lpfuzz.fuzzer.emulator.launch import launch
from lpfuzz.fuzzer.emulator.memory import DeviceMemory

WORDS, LANES = 8, 128
# Each lane has a row of eight words in v8 to v15. s[4:5] is the address of the rows, and v1 the offset of its own.
_KERNEL = """
.text
.globl k
.p2align 8
.type k,@function
k:
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshl_add_u32 v1, {workgroup}, 7, v0
    v_lshlrev_b32 v1, 5, v1
    {wait}
    global_load_dwordx4 v[8:11], v1, s[4:5]
    global_load_dwordx4 v[12:15], v1, s[4:5] offset:16
    {wait}
    {body}
    {wait}
    global_store_dwordx4 v1, v[8:11], s[4:5]
    global_store_dwordx4 v1, v[12:15], s[4:5] offset:16
    s_endpgm
.size k, .-k
.rodata
.p2align 6
.amdhsa_kernel k
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_next_free_vgpr 32
    .amdhsa_next_free_sgpr 32
    {setting}
    .amdhsa_float_denorm_mode_32 3
    .amdhsa_group_segment_fixed_size {lds_bytes}
    .amdhsa_fp16_overflow {fp16_overflow}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8, .wavefront_size: {lanes},
     .group_segment_fixed_size: {lds_bytes}, .private_segment_fixed_size: 0, .sgpr_count: 32, .vgpr_count: 32,
     .max_flat_workgroup_size: 256, .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}]}}
.end_amdgpu_metadata
"""


def assembled(body, chip="gfx942", lds_bytes=0, fp16_overflow=0, features="", lanes=64):
    if not (assembler := shutil.which("llvm-mc-22") or shutil.which("llvm-mc-19")):
        pytest.skip("needs llvm-mc-22 or llvm-mc-19 on PATH")
    own = {"workgroup": "s2", "wait": "s_waitcnt vmcnt(0) lgkmcnt(0)", "setting": ".amdhsa_accum_offset 32"}
    if chip.startswith("gfx1"):
        own["setting"], features = f".amdhsa_wavefront_size32 {int(lanes == 32)}", f"+wavefrontsize{lanes}"
    if chip == "gfx1201":
        own |= {"workgroup": "ttmp9", "wait": "s_wait_loadcnt_dscnt 0\n s_wait_kmcnt 0"}
    text = _KERNEL.format(body=body, lds_bytes=lds_bytes, fp16_overflow=fp16_overflow, lanes=lanes, **own)
    options = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={chip}", f"-mattr={features}", "-filetype=obj"]
    linker = build_named(None).executable.with_name("iree-lld")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([assembler, *options, "-o", "k.o"], input=text, text=True, cwd=folder, check=True)
        subprocess.run([linker, "-flavor", "gnu", "-shared", "k.o", "-o", "k.hsaco"], cwd=folder, check=True)
        return Path(folder, "k.hsaco").read_bytes()


def run(image, *columns, grid=None, block=(LANES, 1, 1), shared_bytes=0):
    """The columns go to the registers from v8, a 64-bit one to two. Gives v8 to v15, as rows of a lane each."""
    count = len(columns[0]) if columns else 1
    rows = np.zeros((count + -count % LANES, WORDS), np.uint32)
    words = [np.asarray(column) for column in columns]
    words = [each.view(np.uint16).astype(np.uint32) if each.itemsize == 2 else each.view(np.uint32) for each in words]
    if words:
        given = np.hstack([each.reshape(count, -1) for each in words])
        rows[:count, : given.shape[1]] = given
    memory = DeviceMemory()
    address = memory.allocate(rows.nbytes)
    memory.write(address, rows.tobytes())
    grid = grid or (len(rows) // LANES, 1, 1)
    launch(CodeObject(image).kernel("k"), grid, block, shared_bytes, [struct.pack("<Q", address)], memory)
    return memory.view(address, address + rows.nbytes).view(np.uint32).reshape(rows.shape)[:count].copy()
