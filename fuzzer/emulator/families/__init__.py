"""What each instruction means, as one table for each family. All chips share them.

Unless a family names another source, meanings come from the pseudo-code of AMD's reference guides for CDNA4, RDNA3 and
RDNA4.
"""

from . import (
    control,
    conversions,
    cross_lane,
    dots,
    indexing,
    local_memory,
    mfma,
    packed,
    scalar_alu,
    vector_compare,
    vector_float,
    vector_integer,
    vector_memory,
    wmma,
)
from .modes import obeying_modes

_FAMILIES = (
    *(control, indexing, scalar_alu, vector_integer, vector_float, vector_compare, conversions, packed, dots),
    *(cross_lane, mfma, wmma, local_memory, vector_memory),
)
MEANINGS = tuple(obeying_modes(row) for family in _FAMILIES for row in family.ROWS)
