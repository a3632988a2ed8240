"""Finds a module's functions, and what they take and give."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import UserError, unknown_name
from ..formats import I8
from ..graph.nodes import TensorType
from .bindings import ir
from .reading import is_complex, tensor_type
from .values import NotImportableError

FUNCTIONS = {"func.func": "func.return", "util.func": "util.return"}
"""With the op that ends each."""
_ASYNC = "$async"
UNUSED = TensorType((1,), I8)
"""Stands for the type of an argument that is never read. IREE's conversions forget that, and any tensor will do."""


class SeveralEntriesError(UserError):
    pass


def parse(text: str | bytes) -> Any:
    """Raises ir.MLIRError. The ops are freed with the module, so keep it for as long as they are used."""
    return ir.Module.parse(text, ir.Context())


def operations_in(block: Any) -> list[Any]:
    return [each.operation for each in block.operations]


def nested_in(op: Any) -> Iterator[Any]:
    """The op, and all inside it."""
    yield op
    for region in op.regions:
        for block in region.blocks:
            for each in operations_in(block):
                yield from nested_in(each)


def ops_within(op: Any) -> list[Any]:
    return list(nested_in(op))[1:]


def symbols_of(module: Any) -> dict[str, Any]:
    named = (each for each in operations_in(module.body) if "sym_name" in each.attributes)
    return {each.attributes["sym_name"].value: each for each in named}


def body_of(function: Any) -> Any:
    """Its first block, or None if it is only declared."""
    return next(iter(function.regions[0].blocks), None)


def entry_named(module: Any, wanted: str | None) -> str | None:
    """None if nothing can be called."""
    functions = {name: op for name, op in symbols_of(module).items() if op.name in FUNCTIONS and body_of(op)}
    hidden = {name for name, op in functions.items() if "sym_visibility" in op.attributes}
    hidden = {name for name in hidden if functions[name].attributes["sym_visibility"].value != "public"}
    public = [
        name for name in functions if name not in hidden and name.removesuffix(_ASYNC) not in functions.keys() - {name}
    ]
    if wanted is None:
        if len(public) > 1 and "main" not in public:
            raise SeveralEntriesError(f"There are several functions: {', '.join(public)}. Choose one with --function.")
        return "main" if "main" in public else next(iter(public), None)
    if (name := wanted.removeprefix("@")) in hidden:
        raise UserError(f"The function {name} is private, so it cannot be called from outside.")
    if name not in public:
        raise unknown_name("function", name, public)
    return name


def implementation_of(module: Any, name: str) -> Any:
    """IREE's torch conversion leaves a function that only waits for another."""
    symbols = symbols_of(module)
    return symbols.get(name + _ASYNC) or symbols[name]


@dataclass(frozen=True)
class Signature:
    arguments: tuple[TensorType, ...]
    results: tuple[TensorType, ...]


def arguments_of(function: Any) -> list[Any]:
    """Without its fences."""
    return [each for each in body_of(function).arguments if str(each.type) != "!hal.fence"]


def signature_of(module: Any, name: str) -> Signature:
    """Raises NotImportableError if it holds what lpfuzz cannot pass."""
    function = implementation_of(module, name)
    ends = (operations_in(block)[-1] for block in function.regions[0].blocks)
    returned = next((each.operands for each in ends if each.name in FUNCTIONS.values()), ())

    def imported(argument: Any) -> TensorType:
        users = [use.owner.operation for use in argument.uses]
        if not users and str(argument.type) == "!hal.buffer_view":
            return UNUSED
        return passable(next((each.result.type for each in users if each.name == "hal.tensor.import"), argument.type))

    def exported(value: Any) -> Any:
        maker = value.owner.operation if isinstance(value, ir.OpResult) else None
        return maker.operands[0].type if maker and maker.name == "hal.tensor.export" else value.type

    return Signature(
        tuple(map(imported, arguments_of(function))),
        tuple(passable(exported(each)) for each in returned),
    )


def passable(of: Any) -> TensorType:
    if not isinstance(of, ir.RankedTensorType) or 0 in of.shape or is_complex(of) or of.encoding:
        raise NotImportableError(f"the type {of}")
    tensor = tensor_type(of)
    if tensor.element.carrier is not tensor.element:
        raise NotImportableError(f"the type {tensor.element}")
    return tensor
