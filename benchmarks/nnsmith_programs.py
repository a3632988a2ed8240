"""NNSmith's programs, with its own defaults, through `torch.export`. It needs: pip install nnsmith==0.1.0"""

from functools import cache
from typing import Any

import torch
from iree.compiler.extras.fx_importer import FxImporter
from nnsmith.graph_gen import model_gen
from nnsmith.materialize.torch import TorchModelCPU
from nnsmith.narrow_spec import auto_opset
from nnsmith.util import set_seed

from lpfuzz.generators.configuration.configuration import Configuration, Frontend
from lpfuzz.generators.configuration.targets import target_named

CONFIGURATION = Configuration(
    target_named("llvm-cpu"), frontend=Frontend.TORCH, flags=("--iree-input-demote-f64-to-f32=false",)
)


@cache
def opset() -> Any:
    return auto_opset(TorchModelCPU)


def generated(seed: int) -> str:
    """A program as MLIR."""
    set_seed(seed)
    model = TorchModelCPU.from_gir(model_gen(opset(), seed=seed, max_elem_per_tensor=65536).make_concrete())
    model.refine_weights()
    inputs = model.make_oracle().input.values()
    network, importer = model.native_model, FxImporter()
    # Its checks for NaN depend on the data, which cannot be exported.
    network.check_intermediate_numeric, network.debug_numeric = False, lambda _tensors: None
    importer.import_frozen_program(torch.export.export(network, tuple(map(torch.from_numpy, inputs))))
    return str(importer.module)
