"""Turns what `torch.export.save` wrote into MLIR."""

import re
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ...generators.errors import UserError
from ...generators.formats import element_type_of
from ...generators.graph.program import InputSet
from ...generators.importing.bindings import ir
from ...generators.importing.locations import without_locations
from ...generators.importing.reading import Parameters
from ...generators.printers.torch_import import load_torch, require_torch
from ...oracles.eager import as_numpy

# Another op's decomposition ends in these, where no mutation may remain.
_MUTATING = ("_native_batch_norm_legit",)
_LACKING_OP = re.compile(r'torch\.operator "torch\.aten\.(\w+)')
_MODEL_ENTRIES = ("/models/model.json", "serialized_exported_program.json")
_CONTAINER = re.compile(r'\\"type\\": \\"([\w.<>]+)')
_FRAME = re.compile(r'File "([^"]+)", line (\d+),')
# Weights beyond this many bytes stay out of the text, as parameters. Each pass over the text would copy them.
_INLINE_BYTES = 4 << 20
_SCOPE = "model"


@dataclass(frozen=True, eq=False)
class TorchModel:
    text: str
    program: Any
    """The exported program that `text` says, op for op."""
    arguments: list[Any]
    """Of its graph: weights, and then the example inputs."""
    inputs: InputSet | None
    weights: Parameters
    """Those that `text` names as parameters."""
    nodes: Mapping[int, str]
    """By line, the name of its node in the graph."""
    origins: Mapping[int, str]
    layers: Mapping[int, str]
    """By line, the path of the innermost `nn.Module`."""


def read_archive(name: str, file: IO[bytes]) -> TorchModel:
    try:
        archive = zipfile.ZipFile(file)
        described = next((archive.read(each) for each in archive.namelist() if each.endswith(_MODEL_ENTRIES)), None)
    except zipfile.BadZipFile as error:
        raise UserError(f"{name} is a damaged archive: {error}.") from None
    if described is None:
        raise UserError(f"{name} is an archive, but not one that torch.export.save wrote.")
    require_torch()
    _register_containers(set(_CONTAINER.findall(described.decode(errors="replace"))))
    file.seek(0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return model_of(load_torch().export.load(file))
    except Exception as error:
        raise UserError(f"IREE's importer cannot take {name}: {type(error).__name__}: {error}") from None


def _register_containers(names: set[str]) -> None:
    """A model may return a class of a library, such as transformers. Only the tensors in it matter here."""
    pytree = load_torch().utils._pytree
    for name in names - pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.keys():
        kind = type("Container", (list,), {})
        pytree.register_pytree_node(
            kind, lambda items: (list(items), None), lambda items, _: list(items), serialized_type_name=name
        )


def model_of(exported: Any, inlines_weights: bool = False) -> TorchModel:
    """Only the ops that the torch dialect lacks are decomposed, as they would be on any way into IREE."""
    from torch._decomp import get_decompositions

    torch, lacking = load_torch(), set[str]()
    state = {**exported.state_dict, **exported.constants}
    is_large = not inlines_weights and sum(getattr(each, "nbytes", 0) for each in state.values()) > _INLINE_BYTES
    while True:
        # This also takes out mutation and restores what the importer needs after loading.
        table = get_decompositions([getattr(torch.ops.aten, each) for each in (*lacking, *_MUTATING)])
        # An op that torch itself writes with others is only in the second table.
        composites = torch.export.default_decompositions().items() if lacking else ()
        others = {op: parts for op, parts in composites if op.overloadpacket.__name__ in lacking}
        program = exported.run_decompositions(others | dict(table))
        text, weights = _imported(program, is_large)
        if (found := set(_LACKING_OP.findall(text))) <= lacking:
            break
        lacking |= found
    text, places = without_locations(text)
    by_name = {node.name: node for node in program.graph.nodes}
    nodes = {line: name for line, place in places.items() if (name := place.rpartition(":")[0]) in by_name}
    origins = {line: origin for line, name in nodes.items() if (origin := _origin_of(by_name[name]))}
    layers = {line: layer for line, name in nodes.items() if (layer := _layer_of(by_name[name]))}
    examples = torch.utils._pytree.tree_leaves(exported.example_inputs or ())
    state = {**program.state_dict, **program.constants}
    lifted = [state[each.target] for each in program.graph_signature.input_specs if each.target in state]
    return TorchModel(text, program, [*lifted, *examples], _arrays(examples), weights, nodes, origins, layers)


def _imported(program: Any, as_parameters: bool) -> tuple[str, Parameters]:
    """Each op's location is the name of its node."""
    from iree.compiler.extras.fx_importer import FxImporter, FxImporterHooks

    torch, state = load_torch(), {**program.state_dict, **program.constants}
    names, weights = {id(tensor): name for name, tensor in state.items()}, dict[str, np.ndarray]()

    class Hooks(FxImporterHooks):
        def resolve_literal(self, gni: Any, literal: Any, info: Any) -> Any:
            if not (as_parameters and id(literal) in names and literal.is_floating_point() and literal.numel() > 1):
                return None
            name, context = names[id(literal)], gni._cc
            of = ir.RankedTensorType.get(list(literal.shape), context.dtype_to_type(literal.dtype))
            if name not in weights:
                weights[name] = as_numpy(literal)
                quoted = ir.StringAttr.get(name)
                text = f'util.global private @{quoted} = #flow.parameter.named<"{_SCOPE}"::{quoted}> : {of}'
                ir.InsertionPoint.at_block_begin(importer.module.body).insert(ir.Operation.parse(text))
            loaded = ir.Operation.create(
                "util.global.load", [of], attributes={"global": ir.FlatSymbolRefAttr.get(name)}
            )
            value = context.tensor_to_vtensor_type(literal)
            return ir.Operation.create("torch_c.from_builtin_tensor", [value], [loaded.result]).result

    # The importer edits the graph, which eager torch still needs.
    graph = torch.fx.Graph()
    graph.output(graph.graph_copy(program.graph, copies := {}))
    module = torch.fx.GraphModule(program.graph_module, graph)
    lifted = {spec.arg.name: state[spec.target] for spec in program.graph_signature.input_specs if spec.target in state}
    for own, copied in copies.items():
        copied.meta["stack_trace"] = f'File "{own.name}", line 1,'
        if own.name in lifted:
            copied.replace_all_uses_with(lifted[own.name])
            graph.erase_node(copied)
    importer = FxImporter(hooks=Hooks())
    importer.import_graph_module(module)
    return str(importer.module.operation.get_asm(enable_debug_info=True)), {
        (_SCOPE, key): own for key, own in weights.items()
    }


def _origin_of(node: Any) -> str:
    """The innermost frame of the user's own code, if there is one."""
    frames = [f"{file}:{line}" for file, line in reversed(_FRAME.findall(node.meta.get("stack_trace") or ""))]
    return next((frame for frame in frames if "site-packages" not in frame), next(iter(frames), "")).rpartition(
        "site-packages/"
    )[2]


def _layer_of(node: Any) -> str:
    return [("", None), *(node.meta.get("nn_module_stack") or {}).values()][-1][0]


def _arrays(examples: list[Any]) -> InputSet | None:
    """In the types in which a user would spell them."""
    torch = load_torch()
    try:
        tensors = (torch.as_tensor(each) for each in examples if each is not None)
        inputs = tuple(as_numpy(torch.view_as_real(each) if each.is_complex() else each) for each in tensors)
        inputs = tuple(array.view(np.int8) if array.dtype == np.uint8 else array for array in inputs)
        list(map(element_type_of, inputs))
    except (KeyError, TypeError):
        return None
    return inputs or None
