"""Says where a user's program itself first makes a NaN or an infinity."""

import math
from collections.abc import Mapping

import numpy as np

from ...corpus.cases.checked import Note
from ...generators.graph.nodes import Value
from ...generators.importing.interpreter import Imported
from ...oracles.overflow import first_overflow


def overflow_in(imported: Imported, values: Mapping[Value, np.ndarray]) -> Note | None:
    """`values` are the reference's."""
    if imported.program is None or (overflow := first_overflow(imported.program, values)) is None:
        return None
    place, element = imported.places[overflow.node.result], overflow.node.result.format
    if overflow.exact is not None and math.isfinite(overflow.exact):
        cause = f"{abs(overflow.exact):.9g} exceeds {element.largest:.9g}, the largest {element}"
    elif overflow.operands:
        cause = f"it is {overflow.node.op}({', '.join(f'{each:.9g}' for each in overflow.operands)})"
    else:
        cause = f"a value inside {overflow.node.op} exceeds {element.largest:.9g}, the largest {element}"
    made = "NaN" if math.isnan(overflow.result) else "infinity"
    where = f"in {overflow.elements:,} of {values[overflow.node.result].size:,} elements"
    return Note(place.line, f"The program itself first makes {made} here, {where}: {cause}.")
