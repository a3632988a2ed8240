"""Experiments that name the pass behind a bug. Each is some Python that runs before Triton compiles."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ....corpus.cases.explanation import Cause, PipelineStage
from ....corpus.cases.outcomes import OVER_A_CAP, Recheck
from ....generators.printers.source import Source
from ....oracles.budgets import OPENCL_BUDGETS
from ..experiments import Inquest
from ..scripts import ScriptCompiler
from .profile import NO_FUSION

WithExperiment = Callable[[str], ScriptCompiler]

# A crash leaves no traceback, so each line of a stage is noted before it runs.
_WATCHING = """
import linecache, sys
os.environ.update(MLIR_ENABLE_DUMP="1", MLIR_DUMP_PATH=os.path.abspath("dumps"))
def watch(frame, event, _):
    name, file = frame.f_code.co_name, frame.f_code.co_filename
    if name.startswith("make_") and "backends" in file:
        pathlib.Path("line").write_text(name + linecache.getline(file, frame.f_lineno))
        if event == "call" and isinstance(frame.f_locals.get("src"), str):
            pathlib.Path("input").write_text(frame.f_locals["src"])
        return watch
sys.settrace(watch)
"""
_LEAVING_OUT = """
from triton._C import libtriton
for back_end in (libtriton, libtriton.amd, libtriton.nvidia):
    for module in (libtriton.llvm, *(getattr(back_end.passes, name, None) for name in ("ttir", "ttgpuir"))):
        for name in {names!r}:
            if hasattr(module, name):
                setattr(module, name, lambda *_, **__: None)
"""
_LLVM_OPTIMISER = "optimize_module"
# Those that a kernel can do without, as the back ends call them. The functions of one row need each other.
_OPTIONAL = {
    "triton-combine": ("add_combine",),
    "triton-reorder-broadcast": ("add_reorder_broadcast",),
    "triton-licm": ("add_triton_licm",),
    "tritongpu-optimize-thread-locality": ("add_optimize_thread_locality",),
    "optimize-epilogue": ("add_optimize_epilogue",),
    "tritonamdgpu-block-pingpong": ("add_block_pingpong",),
    "tritonamdgpu-in-thread-transpose": ("add_in_thread_transpose",),
    "tritonamdgpu-fold-true-cmpi": ("add_fold_true_cmpi",),
    "tritonamdgpu-convert-buffer-ops": ("add_convert_to_buffer_ops",),
    "tritonamdgpu-canonicalize-pointers": ("add_canonicalize_pointers",),
    "tritongpu-prefetch": ("add_prefetch",),
    "pipeline": ("add_schedule_loops", "add_pipeline", "add_stream_pipeline", "add_stream_pipelinev2"),
    "optimize-dot-operands": ("add_optimize_dot_operands",),
    "accelerate-matmul": ("add_accelerate_matmul",),
    "tritongpu-coalesce": ("add_coalesce",),
    "tritongpu-remove-layout-conversions": ("add_remove_layout_conversions",),
    "LLVM's optimiser": (_LLVM_OPTIMISER,),
}
_DUMP = re.compile(r"^// -----// IR Dump Before (\S+?):? \(?([\w-]+)(\{.*?\})?.*$", re.M)
_STAGES = {"make_ttir": PipelineStage.GLOBAL}


def cause_of_failure(with_experiment: WithExperiment, inquest: Inquest) -> Cause:
    if inquest.case.outcome in OVER_A_CAP:
        return Cause(None, None, "Where a limit strikes says little about the cause.")
    with TemporaryDirectory(prefix="lpfuzz-") as name:
        folder, source = Path(name), Source(inquest.case.source, ".py")
        with_experiment(_WATCHING).build_in(folder, source, inquest.configuration, inquest.limits)
        line, dumps, given = (_text(folder / each) for each in ("line", "dumps", "input"))
    if not line:
        return Cause(PipelineStage.INPUT, None, "It fails while Triton turns the Python into IR.")
    stage, last = line.split()[0], next(reversed(list(_DUMP.finditer(dumps))), None)
    if "pm.run(" in line and last:
        option = f"--{last[2]}" + (f"='{last[3][1:-1]}'" if last[3] else "")
        reproducer = f"// RUN: triton-opt {option} %s\n{dumps[last.end() :].strip()}\n"
        return Cause(_STAGES.get(stage, PipelineStage.CODEGEN), last[2], "It fails in that pass.", reproducer)
    if stage == "make_llir":
        return Cause(PipelineStage.LLVM, None, "It fails in LLVM's optimiser, or while the module is handed to it.")
    if stage in ("make_amdgcn", "make_ptx"):
        reproducer = f"; RUN: llc -mcpu={inquest.configuration.target.chip} %s\n{given}"
        return Cause(PipelineStage.LLVM, None, "It fails in LLVM's back end.", reproducer)
    return Cause(PipelineStage.LLVM, None, "It fails in the assembler or the linker.")


def cause_of_wrong_result(with_experiment: WithExperiment, inquest: Inquest) -> Cause:
    def is_cured_without(names: Sequence[str]) -> bool:
        changed = with_experiment(_LEAVING_OUT.format(names=tuple(names)))
        return inquest.result_with(changed, ()) is Recheck.PASSES

    program = inquest.case.program
    is_in_library = program and any(node.op in OPENCL_BUDGETS for node in program.all_nodes)
    if is_in_library and inquest.result_with(with_experiment(""), (NO_FUSION,)) is Recheck.PASSES:
        evidence = "It is right without `enable_fp_fusion`, which also contracts the products inside library functions."
        return Cause(PipelineStage.LLVM, None, evidence, identity="contraction in a library function")
    tried = []
    for name, functions in _OPTIONAL.items():
        if not inquest.has_time():
            return Cause(None, None, f"There was time to leave out only {len(tried)} of {len(_OPTIONAL)} passes.")
        if is_cured_without(functions):
            if _LLVM_OPTIMISER in functions:
                return Cause(PipelineStage.LLVM, None, "It is right without LLVM's optimiser.")
            # Many passes only change a layout, and so which code a later one writes.
            return Cause(
                PipelineStage.CODEGEN, name, "It is right without that pass, which has the bug or leads to it."
            )
        tried.append(name)
    others = " and ".join(each.label for each in inquest.right_on())
    evidence = f"It stays wrong without each of {len(tried)} optional passes, LLVM's optimiser among them."
    return Cause(
        PipelineStage.CODEGEN if others else None, None, evidence + f" It is right on {others}." * bool(others)
    )


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""
