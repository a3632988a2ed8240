"""Reads an input that is spelled as for `iree-run-module`."""

import math
import re
from pathlib import Path

import numpy as np

from ..generators.errors import UserError
from ..generators.formats import BOOL, INTEGERS, parse_formats

_RAW_FILE = re.compile(r"(?P<dims>(\d+x)*)(?P<type>\w+)=@(?P<path>.+)", re.S)


def read_input(spelling: str) -> np.ndarray:
    match = _RAW_FILE.fullmatch(spelling)
    if match is None:
        raise UserError(f"Cannot read the input {spelling!r}. Spell it like 2x4xf16=@input.bin.")
    element, *others = [e for e in (BOOL, *INTEGERS) if e.name == match["type"]] or parse_formats([match["type"]])
    if others:
        raise UserError(f"The input {spelling!r} needs one type, such as {element}.")
    shape = [int(dim) for dim in match["dims"].split("x")[:-1]]
    path, needed = Path(match["path"]), math.prod(shape) * element.dtype.itemsize
    if (size := path.stat().st_size) != needed:
        raise UserError(f"{path} has {size} bytes, and {match['dims']}{element} takes {needed}.")
    return element.from_bytes(path.read_bytes(), shape)
