"""IREE, as the pure folders see it."""

from ....corpus.profile import Profile
from ....generators.configuration.configuration import Configuration, Frontend
from ....generators.configuration.targets import TARGETS, Family
from ....generators.printers.languages import IMPORTED_TORCH, LINALG
from .flags import SMALL_FLOAT_EMULATION, VARIATIONS
from .grants import GRANTS, budgets, matrix_use
from .releases import mlir_in

# Codegen/LLVMGPU/ConvertToROCDL.cpp: each chip converts only its own pair of fp8 types. So do its scaled casts.
LACKS_A_TYPE = r"types are not supported on (non-)?gfx|'amdgpu\.\w*scaled\w*' op .*FNUZ"
_FAMILY_NAMES = {Family.CPU: "CPU", Family.ROCM: "ROCm", Family.CUDA: "CUDA"}


def _tag(configuration: Configuration) -> str:
    """As the titles in IREE's own issue tracker start."""
    family = f"[{_FAMILY_NAMES[configuration.target.family]}]"
    return f"{family}[torch]" if configuration.frontend is Frontend.TORCH else family


IREE_PROFILE = Profile(
    "IREE",
    tuple(target for target in TARGETS.values() if target.name != "sm_90"),
    (LINALG, IMPORTED_TORCH),
    GRANTS,
    budgets,
    variations=VARIATIONS,
    refusals=(
        LACKS_A_TYPE,
        # The Flow and Stream dialects: elements narrower than a byte must fill whole ones.
        r"unable to pack to bytes|does not have integral number of total bytes",
    ),
    emulation_flag=SMALL_FLOAT_EMULATION,
    lowers_to_linalg=True,
    text_for=mlir_in,
    tag=_tag,
    matrix_use=matrix_use,
)
