"""A kernel as an ordinary function: what it loads are arguments, and what it stores are results."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ...formats import element_type_of
from ...printers.source import ENTRY_POINT
from ..bindings import ir
from ..functions import body_of, operations_in, ops_within
from ..reading import integer_width, integers
from ..values import NotImportableError

_SLICE = ("static_offsets", "static_sizes", "static_strides")
# A kernel reaches its tensors through handles. Once it is configured, those are memrefs.
_LOADS, _STORES = ("dispatch.tensor.load", ".load_from_buffer"), ("dispatch.tensor.store", ".store_to_buffer")
_ALIASES = ("dispatch.tie_shape", "workload.ordinal", ".fat_raw_buffer_cast", "memref.assume_alignment")


@dataclass(frozen=True)
class Launch:
    """Two modules, whose `main` take and return the same."""

    text: str
    """It holds the kernel as it is."""
    plain: str
    """Each op keeps its location."""
    names: tuple[str, ...] = ()
    """Those of the kernel and its executable."""

    @property
    def identity(self) -> str:
        """The same for equal kernels."""
        return reduce(lambda text, name: text.replace(name, ""), self.names, self.text)


def tensor_in(handle: Any) -> str:
    """The type of what a kernel reaches through it."""
    if isinstance(of := handle.type, ir.MemRefType):
        return str(ir.RankedTensorType.get(of.shape, of.element_type, loc=ir.Location.unknown(of.context)))
    kind, _, tensor = str(handle.type).removesuffix(">").partition(":")
    if "dispatch.tensor<" not in kind:
        raise NotImportableError(f"a kernel that works on {handle.type}")
    return tensor


def accesses_of(handle: Any) -> tuple[bool, bool]:
    """Whether the kernel needs what it holds, and whether it writes to it."""
    if not isinstance(handle.type, ir.MemRefType):
        return "writeonly" not in str(handle.type), "readonly" not in str(handle.type)
    names, waiting = set[str](), [handle]
    while waiting:
        for user in (use.owner.operation for use in waiting.pop().uses):
            names.add(user.name)
            waiting += (result for result in user.results if isinstance(result.type, ir.MemRefType))
    is_written = any(name.endswith(_STORES) for name in names)
    return not is_written or any(name.endswith((*_LOADS, ".subview")) for name in names), is_written


def literal(number: np.ndarray, of: Any) -> str:
    if str(of) == "i1":
        return str(bool(number)).lower()
    return f"{int(number)} : {of}" if integer_width(of) else f"{int(element_type_of(number).to_bits(number)):#x} : {of}"


def copied(op: Any) -> tuple[Any, Any]:
    """A new module, and the copy in it. The copy is freed with the module."""
    module = ir.Module.create(op.location)
    return module, op.clone(ir.InsertionPoint(module.body)).operation


def make_plain(
    kernel: Any, taken: Mapping[Any, str], returned: Mapping[Any, str], numbers: Mapping[Any, np.ndarray]
) -> None:
    """`taken` and `returned` are its handles to tensors, with the types that the function has for them."""
    block, own_arguments = body_of(kernel), len(body_of(kernel).arguments)
    with kernel.context, kernel.location:
        for value, number in numbers.items():
            attributes = {"value": ir.Attribute.parse(literal(number, value.type))}
            constant = ir.Operation.create("arith.constant", [value.type], attributes=attributes, ip=_start_of(block))
            value.replace_all_uses_with(constant.result)
        arguments = {handle: block.add_argument(ir.Type.parse(of), kernel.location) for handle, of in taken.items()}
        contents = {handle: _cast(value, tensor_in(handle), _start_of(block)) for handle, value in arguments.items()}
        for op in ops_within(kernel):
            _replace_access(op, contents, block)
        if not all(handle in contents for handle in returned):
            raise NotImportableError("a kernel that never stores one of its results")
        end = operations_in(block)[-1]
        results = [_cast(contents[handle], of, ir.InsertionPoint(end)) for handle, of in returned.items()]
        ir.Operation.create("func.return", operands=results, ip=ir.InsertionPoint(end))
        for op in reversed(operations_in(block)):
            if op == end or op.name.startswith(("hal.interface.", "memref.")):
                if any(True for result in op.results for _ in result.uses):
                    raise NotImportableError("a kernel from the middle of code generation")
                op.erase()
        if any(True for argument in list(block.arguments)[:own_arguments] for _ in argument.uses):
            raise NotImportableError("a kernel that uses a tensor's handle in another way than to load or store")
        for _ in range(own_arguments):
            block.erase_argument(0)
        for name in [kernel.attributes[at].name for at in range(len(kernel.attributes))]:
            del kernel.attributes[name]
        signature = ir.FunctionType.get([each.type for each in block.arguments], [each.type for each in results])
        kernel.attributes["function_type"] = ir.TypeAttr.get(signature)
        kernel.attributes["sym_name"] = ir.StringAttr.get(ENTRY_POINT)


def _start_of(block: Any) -> Any:
    return ir.InsertionPoint.at_block_begin(block)


def _cast(tensor: Any, to: str, place: Any) -> Any:
    of = ir.Type.parse(to)
    return tensor if tensor.type == of else ir.Operation.create("tensor.cast", [of], [tensor], ip=place).result


def _replace_access(op: Any, contents: dict[Any, Any], top: Any) -> None:
    """`contents` has the tensor that each handle holds so far."""
    if op.name.endswith(_ALIASES):
        op.result.replace_all_uses_with(op.operands[0])
    elif op.name.endswith(_LOADS):
        _, whole, slicing = _reached_by(op, 0, contents)
        op.result.replace_all_uses_with(_sliced("tensor.extract_slice", op, slicing, op.result, [whole]))
    elif op.name.endswith(_STORES):
        if op.block != top:
            raise NotImportableError("a kernel that stores inside a loop or a branch")
        handle, whole, slicing = _reached_by(op, 1, contents)
        contents[handle] = _sliced("tensor.insert_slice", op, slicing, whole, [op.operands[0], whole])
    else:
        return
    op.erase()


def _reached_by(access: Any, position: int, contents: Mapping[Any, Any]) -> tuple[Any, Any, Any]:
    """The handle behind an operand, what that holds, and the op that says which part is meant, if any."""
    handle, slicing = access.operands[position], None
    if "dispatch.tensor" in access.name:
        slicing, dims = access, _groups(access)[position + 1]
    else:
        if handle.owner.operation.name == "memref.subview":
            slicing, handle = handle.owner.operation, handle.owner.operation.operands[0]
        if not handle.owner.operation.name.endswith("subspan"):
            raise NotImportableError(f"a kernel that reaches a buffer through {handle.owner.operation.name}")
        dims = _groups(handle.owner.operation)[-1]
    if handle in contents:
        return handle, contents[handle], slicing
    empty = ir.Operation.create("tensor.empty", [ir.Type.parse(tensor_in(handle))], dims, ip=ir.InsertionPoint(access))
    return handle, empty.result, slicing


def _groups(op: Any) -> list[list[Any]]:
    operands = iter(op.operands)
    return [[next(operands) for _ in range(size)] for size in integers(op.attributes["operandSegmentSizes"])]


def _sliced(name: str, access: Any, slicing: Any, like: Any, tensors: list[Any]) -> Any:
    """Most accesses are to the whole tensor, and need no op."""
    if slicing is None or (tensors[0].type == like.type and like.type.has_static_shape):
        return tensors[0]
    attributes, region = {each: slicing.attributes[each] for each in _SLICE}, _groups(slicing)[-3:]
    attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([*[1] * len(tensors), *map(len, region)])
    operands = [*tensors, *(value for group in region for value in group)]
    place = {"loc": access.location, "ip": ir.InsertionPoint(access)}
    return ir.Operation.create(name, [like.type], operands, attributes, **place).result


def printed(module: Any) -> str:
    return str(module.operation.get_asm(enable_debug_info=True))
