"""Reads inputs that are spelled as for `iree-run-module`."""

import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...generators.errors import UserError
from ...generators.formats import (
    BOOL,
    F8E5M2,
    I4,
    I64,
    INTEGERS,
    ElementType,
    FloatFormat,
    element_type_of,
    parse_formats,
    regrouped,
)
from ...generators.graph.nodes import TensorType
from ...generators.graph.program import InputSet
from ...generators.importing.adapters import Crossing
from ...generators.importing.functions import UNUSED
from ..execution.source_inputs import require_room_for
from ..execution.user_source import Sample, fits

_SPELLING = re.compile(r"(?P<dims>(\d+x)*)(?P<type>complex<\w+>|[A-Za-z]\w*)(=(?P<contents>.*))?", re.S)
_NUMBER = re.compile(r"[^\s,\[\]()]+")
_SCALAR = re.compile(r"[-+]?(\d*\.?\d+\.?(e[-+]?\d+)?|inf|nan)|true|false", re.I)
_WHOLE = {each.name: each for each in (BOOL, I4, *INTEGERS, I64)} | {"index": I64}
# numpy writes this name for one type of ml_dtypes, and cannot read it back.
_UNREADABLE, _AS_BYTES = re.compile(rb"'descr': '[<>|]f1'"), b"'descr': '|V1'"
_HEADER_BYTES = 128
_EXAMPLES = "Spell it like 2x4xf16=@input.bin, @input.npy, 2xf32=1.5,2 or 2x4xf32=1."


def read_input(spelling: str, wanted: TensorType | None = None) -> np.ndarray:
    """`wanted` is the parameter's type. A file whose spelling has none is read as that."""
    spelling = spelling.strip().removeprefix("--input=")
    is_bare_file = spelling.startswith("@") or ("=" not in spelling and spelling.endswith((".npy", ".bin")))
    if is_bare_file:
        path = Path(spelling.removeprefix("@"))
        if path.suffix == ".npy":
            return _from_npy(path, wanted and wanted.element, may_round=False)
        if wanted is None or wanted.symbols:
            raise UserError(f"{path} holds no shape. Spell it like 2x4xf16=@{path}.")
        return _from_raw(path, wanted)
    if wanted and not wanted.rank and _SCALAR.fullmatch(spelling):
        return _from_literals(spelling, wanted)
    if (match := _SPELLING.fullmatch(spelling)) is None:
        raise UserError(f"Cannot read the input {spelling!r}. {_EXAMPLES}")
    shape, name = tuple(int(dim) for dim in match["dims"].split("x")[:-1]), match["type"]
    if name.startswith("complex<"):
        shape, name = (*shape, 2), name[len("complex<") : -1]
    of = TensorType(shape, _element_named("f32" if (name, shape) == ("f64", ()) else name, spelling))
    require_room_for(of)
    contents = match["contents"] or "0"
    if not contents.startswith("@"):
        return _from_literals(contents, of)
    path = Path(contents[1:])
    if path.suffix != ".npy":
        return _from_raw(path, of)
    if (array := _from_npy(path, of.element, may_round=True)).shape != of.shape or array.dtype != of.element.dtype:
        raise UserError(f"{path} holds {TensorType(array.shape, element_type_of(array))}, and is given as {of}.")
    return array


def _element_named(name: str, spelling: str) -> ElementType:
    if (whole := re.sub(r"^[su]i", "i", name)) in _WHOLE:
        return _WHOLE[whole]
    element, *others = parse_formats([name])
    if others:
        raise UserError(f"The input {spelling!r} needs one type, such as {element}.")
    return element


def _from_raw(path: Path, of: TensorType) -> np.ndarray:
    needed = math.prod(of.sized({})) * of.element.dtype.itemsize
    if of.element.width == 4 and path.stat().st_size * 2 == needed:
        return of.element.from_bits(regrouped(np.fromfile(path, np.uint8), 8, 4)).reshape(of.sized({}))
    if (size := path.stat().st_size) != needed:
        raise UserError(f"{path} has {size} bytes, and {of} takes {needed}.")
    return of.element.from_bytes(path.read_bytes(), of.sized({}))


def _from_npy(path: Path, wanted: ElementType | None, may_round: bool) -> np.ndarray:
    try:
        with path.open("rb") as file:
            is_unreadable = _UNREADABLE.search(file.read(_HEADER_BYTES))
        if is_unreadable:
            array = np.load(io.BytesIO(_UNREADABLE.sub(_AS_BYTES, path.read_bytes(), count=1))).view(F8E5M2.dtype)
        else:
            array = np.load(path, mmap_mode="r")
        if not isinstance(array, np.ndarray):
            raise ValueError("it holds several arrays")
    except (ValueError, EOFError) as error:
        raise UserError(f"{path} is no .npy file that lpfuzz can read: {error}") from None
    require_room_for(TensorType(array.shape, wanted or BOOL))
    array = np.array(array, array.dtype.newbyteorder("="), order="C")
    if array.dtype.kind == "c":
        array = np.stack([np.real(array), np.imag(array)], -1)
    if wanted is I4 and array.dtype.kind in "ui" and array.min() >= I4.least and array.max() < 1 << I4.width:
        return I4.from_bits(array & 0xF)
    if wanted and array.dtype.itemsize == wanted.dtype.itemsize:
        # The format has no names for bf16 and fp8, so they are saved as bytes, or as their bit patterns.
        is_bits = array.dtype.kind in "ui" and (may_round or not isinstance(wanted, FloatFormat)) and wanted is not BOOL
        if array.dtype.kind == "V" or is_bits:
            return array.view(wanted.dtype)
    if may_round and isinstance(wanted, FloatFormat) and array.dtype.kind == "f":
        return wanted.cast(array)
    try:
        element_type_of(array)
    except KeyError:
        cast = f" To round it, spell it {TensorType(array.shape, wanted)}=@{path}." if wanted else ""
        raise UserError(f"{path} holds {array.dtype}, which lpfuzz cannot pass.{cast}") from None
    return array


def _from_literals(contents: str, of: TensorType) -> np.ndarray:
    words, element, shape = _NUMBER.findall(contents), of.element, of.sized({})
    if len(words) not in (1, math.prod(shape)):
        raise UserError(f"{len(words)} numbers are given, and {of} takes {math.prod(shape)}, or one for all.")
    try:
        if isinstance(element, FloatFormat):
            flat = element.cast([float(each) for each in words])
        else:
            numbers = [int(each.lower().replace("true", "1").replace("false", "0")) for each in words]
            if not all(-(1 << element.width - 1) <= each < 1 << element.width for each in numbers):
                raise ValueError("a number is out of its range")
            flat = element.from_bits(np.array([each % (1 << element.width) for each in numbers], np.uint64))
    except ValueError as error:
        raise UserError(f"Cannot read {contents[:60]!r} as {of}: {error}.") from None
    return np.resize(flat, shape)


def declared_types(sample: Sample, crossings: Sequence[Crossing]) -> list[TensorType]:
    """Of the arguments, as the user's own function has them."""
    declared = {at: crossing.declared for at, crossing in enumerate(crossings) if crossing.declared}
    return [declared.get(at, of) for at, of in enumerate(sample.signature.arguments)]


def given_inputs(name: str, wanted: Sequence[TensorType], spellings: Sequence[str]) -> InputSet:
    if len(spellings) != len(wanted):
        takes = f"{len(wanted)} ({', '.join(map(str, wanted))})" if wanted else "none"
        raise UserError(f"{len(spellings)} --input given, and {name} takes {takes}.")
    arrays = tuple(read_input(own, None if of is UNUSED else of) for own, of in zip(spellings, wanted, strict=True))
    for number, (array, of) in enumerate(zip(arrays, wanted, strict=True)):
        if not fits(array, of):
            given = TensorType(array.shape, element_type_of(array))
            raise UserError(f"Input {number} is {given}, and {name} takes {of} there.")
    return arrays
