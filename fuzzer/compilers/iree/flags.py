"""IREE's flags: those that select a target, and those that a campaign varies."""

from collections.abc import Iterable

from ....corpus.cases.reproducer import PARAMETERS_FILE, PARAMETERS_SCOPE
from ....generators.configuration.configuration import Configuration
from ....generators.configuration.flags import Variation, flag_name, flag_values, on_families, on_modern_x86_host
from ....generators.configuration.targets import Family, Target

SMALL_FLOAT_EMULATION = "--iree-llvmgpu-enable-small-float-emulation"
_DATA_TILING = "--iree-opt-data-tiling"
_EARLY_DATA_TILING = "--iree-opt-experimental-early-data-tiling"
_GLOBAL_DATA_TILING = "--iree-global-opt-data-tiling"
_DISPATCH_DATA_TILING = "--iree-dispatch-creation-data-tiling"
DATA_TILING_FLAGS = (_DATA_TILING, _EARLY_DATA_TILING, _GLOBAL_DATA_TILING, _DISPATCH_DATA_TILING)
_SPLIT_REDUCTION = "--iree-dispatch-creation-enable-split-reduction"
_INNER_TILED = "--iree-llvmcpu-enable-inner-tiled"

_CPU, _ROCM = on_families(Family.CPU), on_families(Family.ROCM)
_GPU, _CPU_AND_ROCM = on_families(Family.ROCM, Family.CUDA), on_families(Family.CPU, Family.ROCM)


def _on_x86(target: Target) -> bool:
    return target.architecture == "x86_64" or on_modern_x86_host(target)


def _on_arm(target: Target) -> bool:
    return target.architecture == "aarch64"


# A row without values turns its flag away from the default. `since` is from IREE's tags up to 3.11.0, and from each
# release's `--help-hidden` after that. 3.0.0 is the oldest numbered release that lpfuzz knows.
_COMMON = (
    Variation(flag_values("--iree-opt-level", "O3", "O3", "O2", "O1"), 50, since="3.3.0"),
    Variation((_DATA_TILING,), 20, _CPU_AND_ROCM, "3.0.0"),
    Variation(flag_values("--iree-llvmcpu-enable-ukernels", "all", "none"), 25, _CPU, "3.0.0"),
    Variation(("--iree-rocm-enable-ukernels=all",), 15, _ROCM, "3.0.0"),
    Variation(("--iree-dispatch-creation-enable-aggressive-fusion",), 20, since="3.0.0"),
    Variation(
        ("--iree-opt-aggressively-propagate-transposes", "--iree-global-opt-propagate-transposes=false"),
        20,
        since="3.0.0",
    ),
    Variation(("--iree-opt-generalize-matmul",), 15, since="3.2.0"),
    Variation(("--iree-opt-const-eval=false",), 15),
    Variation((_SPLIT_REDUCTION,), 20, since="3.8.0"),
    Variation(("--iree-llvmcpu-reassociate-fp-reductions",), 20, _CPU),
    Variation((SMALL_FLOAT_EMULATION,), 30, _GPU, "3.11.0"),
    Variation(("--iree-rocm-denormal-fp-math-f32=preserve-sign",), 10, _ROCM, "3.8.0"),
    # Older levels of the instruction set: v3 has AVX2, FMA and F16C, and v2 has none of them.
    Variation(flag_values("--iree-llvmcpu-target-cpu", "x86-64-v3", "x86-64-v2"), 25, on_modern_x86_host),
)
_GRAPH = (
    Variation(("--iree-opt-const-expr-hoisting=false",), 4, since="3.0.0"),
    Variation(("--iree-opt-outer-dim-concat",), 4, since="3.0.0"),
    Variation(("--iree-global-opt-enable-attention-v-transpose=false",), 6, since="3.2.0"),
    Variation(("--iree-global-opt-propagate-transposes-through-conv",), 6, since="3.11.0"),
    Variation(("--iree-global-opt-enable-sink-transpose-through-pad",), 4, since="3.11.0"),
    Variation(("--iree-global-opt-use-im2col-for-convs",), 6, since="3.11.0"),
    Variation(
        ("--iree-global-opt-experimental-enable-edge-reshape-propagation",), 4, since="3.9.0", is_experimental=True
    ),
    Variation(flag_values("--iree-flow-inline-constants-max-byte-length", "0", "4096"), 4, since="3.0.0"),
    Variation(("--iree-codegen-linalg-max-constant-fold-elements=4096",), 3, since="3.0.0"),
    Variation(("--iree-stream-partitioning-favor=max-concurrency",), 4, since="3.0.0"),
    Variation(("--iree-scheduling-optimize-bindings=false",), 4, since="3.0.0"),
)
_PREPROCESSING = Variation(
    # Recipes for IREE's own models run these. None changes a result.
    flag_values(
        "--iree-preprocessing-pass-pipeline",
        "builtin.module(iree-preprocessing-transpose-convolution-pipeline,iree-preprocessing-pad-to-intrinsics)",
        "builtin.module(iree-preprocessing-transpose-convolution-pipeline)",
        "builtin.module(util.func(iree-preprocessing-backward-data-conv-pipeline))",
        "builtin.module(util.func(iree-preprocessing-convert-conv-filter-to-channels-last{filter-layout=fhwc}))",
        "builtin.module(util.func(iree-preprocessing-transpose-matmul-pass{input=lhs}))",
        "builtin.module(util.func(iree-preprocessing-fold-attention-with-transpose))",
    ),
    15,
    since="3.12.0",
)
_MEMORY = (
    Variation(("--iree-stream-emulate-memset",), 4, since="3.0.0"),
    Variation(("--iree-stream-resource-alias-mutable-bindings",), 3, since="3.0.0"),
    Variation(flag_values("--iree-stream-resource-min-offset-alignment", "128", "4096"), 3, since="3.0.0"),
    Variation(("--iree-flow-zero-fill-empty-tensors",), 2, since="3.0.0"),
)
_FUSION = (
    Variation(("--iree-flow-enable-pad-handling",), 6, since="3.0.0"),
    Variation(("--iree-dispatch-creation-enable-fuse-padding-into-linalg-producer-ops",), 3, since="3.0.0"),
    Variation(("--iree-dispatch-creation-fuse-multi-use=false",), 4, since="3.0.0"),
    Variation(("--iree-dispatch-creation-element-wise-fuse-multi-reduction=false",), 4, since="3.0.0"),
    Variation(("--iree-dispatch-creation-enable-early-trunc-fusion",), 8, since="3.7.0"),
    Variation(("--iree-dispatch-creation-enable-fuse-horizontal-contractions",), 6, _GPU, "3.0.0"),
    Variation(("--iree-dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops",), 6, since="3.0.0"),
    Variation(("--iree-dispatch-creation-enable-aggressive-reshape-movement",), 6, since="3.9.0"),
    Variation(("--iree-dispatch-creation-propagate-collapse-across-expands",), 4, since="3.5.0", is_experimental=True),
    Variation(("--iree-dispatch-creation-block-matmul-producer-fusion",), 4, _CPU, "3.12.0"),
)
_SPLITTING = (
    Variation(flag_values("--iree-dispatch-creation-split-matmul-reduction", "2", "4"), 6, since="3.0.0"),
    Variation(("--iree-dispatch-creation-split-argmax-threshold=256",), 6, since="3.5.0"),
    Variation(flag_values("--iree-dispatch-creation-topk-split-reduction", "2", "4"), 6, since="3.0.0"),
    Variation(("--iree-dispatch-creation-split-reduction-low-parallelism",), 4, _ROCM, "3.12.0", (_SPLIT_REDUCTION,)),
)
_LAYOUTS = (
    Variation((_GLOBAL_DATA_TILING,), 4, _CPU, "3.9.0"),
    Variation((_EARLY_DATA_TILING,), 4, _CPU, "3.14.0", is_experimental=True),
    Variation(
        ("--iree-dispatch-creation-experimental-set-data-tiling-ops=convolution",),
        3,
        _CPU,
        "3.12.0",
        (_DATA_TILING,),
        is_experimental=True,
    ),
    Variation(
        ("--iree-dispatch-creation-experimental-multi-use-encoding-fusion",),
        2,
        _CPU_AND_ROCM,
        "3.9.0",
        (_DATA_TILING,),
        is_experimental=True,
    ),
    # These three go together in IREE's own tests of padded layouts.
    Variation(
        ("--iree-rocm-encoding-layout-resolver=pad",),
        4,
        _ROCM,
        "3.7.0",
        (_DISPATCH_DATA_TILING, "--iree-dispatch-creation-set-encoding-strategy=padding"),
    ),
    # The contract knows Arm's matrix instructions only as mmt4d's microkernels use them.
    Variation((_INNER_TILED,), 3, _on_x86, "3.12.0", (_DATA_TILING,)),
    Variation(("--iree-llvmcpu-enable-llvm-ukernels=inner_tiled",), 2, _on_x86, "3.12.0", (_DATA_TILING, _INNER_TILED)),
)
_CPU_KERNELS = (
    Variation(flag_values("--iree-llvmcpu-vector-pproc-strategy", "peel", "mask", "none"), 10, _CPU, "3.0.0"),
    Variation(("--iree-llvmcpu-disable-vector-peeling",), 4, _CPU, "3.0.0"),
    Variation(flag_values("--iree-llvmcpu-distribution-size", "16", "32", "128"), 8, _CPU, "3.0.0"),
    Variation(flag_values("--iree-llvmcpu-number-of-threads", "1", "2", "64"), 6, _CPU, "3.0.0"),
    Variation(("--iree-llvmcpu-disable-distribution",), 4, _CPU, "3.0.0"),
    Variation(flag_values("--iree-llvmcpu-matmul-tile-bytes", "4096", "1048576"), 2, _CPU, "3.11.0", (_DATA_TILING,)),
    Variation(flag_values("--iree-llvmcpu-target-vector-width-in-bytes", "16", "32", "64"), 6, _on_x86, "3.0.0"),
    Variation(("--iree-llvmcpu-use-decompose-softmax-fuse=false",), 6, _CPU, "3.0.0"),
    Variation(("--iree-llvmcpu-enable-vector-contract-custom-kernels",), 4, _on_arm, "3.0.0", (_DATA_TILING,)),
    Variation(("--iree-llvmcpu-experimental-vectorize-to-transfer-gather",), 4, _CPU, "3.12.0", is_experimental=True),
    Variation(("--iree-llvmcpu-loop-vectorization",), 6, _CPU, "3.0.0"),
    Variation(("--iree-llvmcpu-slp-vectorization",), 6, _CPU, "3.0.0"),
    Variation(("--iree-llvmcpu-loop-unrolling",), 4, _CPU, "3.0.0"),
    Variation(("--iree-llvmcpu-loop-interleaving",), 4, _CPU, "3.0.0"),
)
_GPU_KERNELS = (
    Variation(flag_values("--iree-llvmgpu-prefetch-num-stages", "0", "2", "3"), 15, _ROCM, "3.11.0"),
    # Its default differs between releases.
    Variation(flag_values("--iree-llvmgpu-use-direct-load", "true", "false"), 15, _ROCM, "3.5.0"),
    Variation(("--iree-llvmgpu-enable-shared-memory-reuse",), 8, _GPU, "3.1.0"),
    Variation(flag_values("--iree-llvmgpu-set-workgroup-distribution-along", "x", "y", "z"), 6, _GPU, "3.5.0"),
    Variation(("--iree-codegen-reorder-workgroups-strategy=transpose",), 8, _GPU, "3.0.0"),
    Variation(("--iree-codegen-llvmgpu-use-tile-and-fuse-matmul=false",), 10, _GPU, "3.8.0"),
    Variation(("--iree-codegen-llvmgpu-use-tile-and-fuse-convolution=false",), 4, _GPU, "3.1.0"),
    Variation(("--iree-codegen-llvmgpu-use-reduction-vector-distribution=false",), 4, _GPU, "3.7.0"),
    Variation(("--iree-codegen-llvmgpu-enable-outer-reduction-tile-and-fuse=false",), 4, _GPU, "3.12.0"),
    Variation(("--iree-codegen-llvmgpu-use-igemm=false",), 6, _GPU, "3.0.0"),
    Variation(("--iree-codegen-llvmgpu-use-direct-convolution",), 8, _GPU, "3.8.0"),
    Variation(("--iree-codegen-llvmgpu-igemm-pad-convolution=false",), 6, _GPU, "3.7.0"),
    Variation(
        ("--iree-codegen-block-dynamic-dimensions-of-contractions=false",), 3, _GPU, "3.0.0", is_experimental=True
    ),
    Variation(("--iree-codegen-enable-default-tuning-specs",), 6, _ROCM, "3.1.0"),
    Variation(("--iree-rocm-enable-tensor-ukernels",), 10, _ROCM, "3.7.0"),
    Variation(("--iree-rocm-specialize-dispatches",), 8, _ROCM, "3.6.0"),
    Variation(flag_values("--iree-rocm-waves-per-eu", "1", "2", "4"), 8, _ROCM, "3.0.0"),
    Variation(("--iree-rocdl-enable-buffer-instructions=false",), 8, _ROCM, "3.3.0"),
    Variation(("--iree-rocm-llvm-slp-vec=false",), 4, _ROCM, "3.0.0"),
)
# Weights that are globals go to an archive, as those of a shipped model do, and are loaded from there at run time.
_ARCHIVE = Variation(
    (f"--iree-parameter-export={PARAMETERS_SCOPE}={PARAMETERS_FILE}",),
    25,
    since="3.10.0",
    needs=("--iree-parameter-export-minimum-size=0",),
)
EXPORTING_FLAGS = (*_ARCHIVE.needs, *_ARCHIVE.flags)
VARIATIONS = (
    *(*_COMMON, *_GRAPH, *_FUSION, *_SPLITTING, *_LAYOUTS, *_CPU_KERNELS, *_GPU_KERNELS, *_MEMORY),
    *(_PREPROCESSING, _ARCHIVE),
)
# By the name of a target's variant. Matrix instructions appear only with data tiling.
VARIANT_FLAGS = {
    "bf16+i8mm": ("--iree-opt-data-tiling",),
    "sve2": ("--iree-llvmcpu-enable-scalable-vectorization=true",),
}
# They change no kernel. Two spare the host code for reusing command buffers, and one a long log of a whole pack.
# `--verify=false` would save a quarter, but many findings are failures of the verifier.
CHEAP_FLAGS = (
    "--iree-hal-memoization=false",
    "--iree-hal-indirect-command-buffers=false",
    "--mlir-print-op-on-diagnostic=false",
)
# Each dispatch's canonicalizers are set up for every op that is loaded. This keeps those of the front ends out.
CHEAP_LINALG_FLAGS = ("--iree-input-type=none",)


def target_flags(configuration: Configuration) -> list[str]:
    target = configuration.target
    if target.family is Family.ROCM:
        return ["--iree-hal-target-device=hip", f"--iree-rocm-target={target.chip}"]
    if target.family is Family.CUDA:
        return ["--iree-hal-target-device=cuda", f"--iree-cuda-target={target.chip}"]
    flags = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-target-cpu={target.chip}",
    ]
    if target.architecture:
        flags.append(f"--iree-llvmcpu-target-triple={target.architecture}-unknown-linux-gnu")
    if configuration.features:
        flags.append(f"--iree-llvmcpu-target-cpu-features={','.join(configuration.features)}")
    return flags


def experimental_among(flags: Iterable[str]) -> tuple[str, ...]:
    """A flag that no row has is known by its name."""
    names = {flag_name(flag) for row in VARIATIONS if row.is_experimental for flag in row.flags}
    return tuple(flag for flag in flags if flag_name(flag) in names or "-experimental-" in flag_name(flag))
