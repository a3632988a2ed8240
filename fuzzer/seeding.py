"""Lets a campaign start from the catalogue, when it is asked to."""

from collections.abc import Iterator
from dataclasses import replace

from ..corpus.catalogue import Catalogue
from ..corpus.outcomes import OVER_A_CAP
from ..corpus.reproducer import Reproducer
from ..generators.flags import with_flags
from .compilers.compiler import InvalidSourceError
from .lane import Lane
from .options import Options
from .verdict import judge, reproducer_of


def known_failures(lane: Lane, options: Options) -> Iterator[Reproducer]:
    """The entries for the lane's target that fail on its compiler, and that its database does not explain yet."""
    own = lane.harness.configuration
    for entry in Catalogue().findings():
        given = entry.reproducer.configuration
        fits = given.owner == own.owner and lane.name in entry.hits and given.frontend in options.frontends
        if not fits or entry.kind in OVER_A_CAP or not options.unknown_flags.isdisjoint(given.flags):
            continue
        configuration = with_flags(replace(own, frontend=given.frontend), given.flags)
        try:
            attempt = lane.harness.alone(replace(entry.reproducer.case, configuration=configuration))
        except InvalidSourceError:
            # An older release may lack the op.
            continue
        if (verdict := judge(attempt, lane.knowledge)).is_unexplained:
            yield reproducer_of(verdict, lane.harness)
