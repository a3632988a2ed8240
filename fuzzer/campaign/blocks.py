"""Programs come in blocks, which share a front end and flags. Both follow from the seed, as the programs do."""

from collections.abc import Sequence
from dataclasses import replace

from ...generators.choices import SeededChoices
from ...generators.configuration.configuration import Configuration, Frontend
from ...generators.configuration.flags import varied, with_flags
from ..compilers.table import profile_of
from .options import Options
from .steering import stand_ins

# Beyond this a compile gets no cheaper for each program.
BLOCK_SIZE = 32
# A torch program costs more and has fewer spellings, so with both front ends it gets one block in this many.
_TORCH_PERIOD = 3


def block_of(options: Options, index: int) -> range:
    # A kernel is compiled alone, so it can have flags of its own.
    size = 1 if options.space.is_kernel else max(BLOCK_SIZE, options.pack_size or 0)
    return range(index // size * size, (index // size + 1) * size)


def frontend_at(options: Options, index: int) -> Frontend:
    block = block_of(options, index)
    is_last_ones_turn = block.start // len(block) % _TORCH_PERIOD == 1
    return options.frontends[-1 if is_last_ones_turn else 0]


def configuration_at(options: Options, index: int, base: Configuration, *draw: int) -> Configuration:
    """`draw` numbers further flags that the block could have."""
    configuration = replace(base, frontend=frontend_at(options, index))
    if not options.vary_flags:
        return configuration
    choices = SeededChoices("flags", options.seed, block_of(options, index).start, *draw)
    return accepting(options, varied(configuration, profile_of(base).variations, choices, options.unknown_flags))


def with_known_flags(options: Options, base: Configuration, flags: Sequence[str]) -> Configuration:
    """With those of another case's flags that suit this target and this build."""
    if not options.vary_flags:
        return base
    known = (flag for flag in flags if flag not in options.unknown_flags)
    return accepting(options, with_flags(base, profile_of(base).variations, known))


def accepting(options: Options, configuration: Configuration) -> Configuration:
    """With the flag without which the target would refuse every program of some type."""
    profile = profile_of(configuration)
    if stand_ins(configuration, options.space) is None and profile.emulation_flag not in options.unknown_flags:
        return with_flags(configuration, profile.variations, [profile.emulation_flag])
    return configuration
