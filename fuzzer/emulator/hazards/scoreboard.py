"""What is known of the registers of a group of waves: which await a load, and which nothing has written.

Sources: "Data Dependency Resolution" in AMD's ISA guides, and LLVM's SIInsertWaitcnts.

A set of lanes is an integer, with a bit for each lane of the batch.
"""

import copy
from dataclasses import dataclass

import numpy as np

from ..code_object import CodeObject
from ..errors import KernelFaultError
from ..instruction import FIRST_VGPR
from ..listing import describe
from ..waves import Jump, Step, Stop, Waves
from .accesses import Access
from .effects import ALWAYS, REGISTERS, Effects, Queue, Waits, codes_in, name_of, register_of, whole
from .observers import LdsObserver, Progress
from .suspects import Hazard, Suspect

_SCALARS = (1 << FIRST_VGPR) - 1


@dataclass(eq=False, slots=True)
class _Request:
    """A memory instruction that may not have finished."""

    pc: int
    queue: Queue
    registers: int
    lanes: int
    lds_accesses: list[Access]


class Scoreboard:
    def __init__(self, code: CodeObject, progress: Progress, lds: LdsObserver, waves: Waves) -> None:
        self._code, self._progress, self._lds, self._batch_size = code, progress, lds, len(waves)
        self._requests: dict[tuple[_Request, int], int] = {}
        """By request and its number in its queue: the lanes that have not waited for it."""
        self._vector_count = self._lds_count = self._awaited = 0
        self._unwritten_lanes = [-1] * REGISTERS
        """By register. All groups of the batch share this."""
        written = whole(sum(1 << register for register in waves.registers), code.chip)
        for register in codes_in(written):
            self._unwritten_lanes[register] = 0
        self._incomplete = ALWAYS - 1 - written
        """The registers that may have unwritten lanes in this group."""
        self._doubtful = self._incomplete
        """Those of them whose unwritten lanes may be on."""
        self._all_lanes = 0
        self._lanes_on: tuple[np.ndarray | None, int] = None, 0
        self.watched = self._doubtful | ALWAYS
        """An instruction that touches none of these registers can run without `perform`."""

    def perform(self, step: Step, effects: Effects, waves: Waves, pc: int) -> Stop | Jump | None:
        if effects.waits:
            self._wait(effects.waits)
        if effects.touched & self._awaited:
            self._refuse_early_use(effects, waves)
        if effects.touched & (self._incomplete if effects.ignores_exec else self._doubtful):
            self._follow_writes(effects, waves, pc)
        event = self._issue(step, effects, waves, pc) if effects.queue else step(waves)
        if effects.sets_exec:
            self._doubtful = self._incomplete
        self.watched = self._awaited | self._doubtful | ALWAYS
        return event

    def unfinished_lds_accesses(self, waves: Waves) -> list[Access]:
        parts = (self._part(request, lanes & self._all(waves)) for (request, _), lanes in self._requests.items())
        return [access for part in parts for access in part]

    def split(self) -> "Scoreboard":
        """For some of its waves."""
        board = copy.copy(self)
        board._requests, board._all_lanes, board._lanes_on = dict(self._requests), 0, (None, 0)
        return board

    def joined(self, mine: Waves, other: "Scoreboard", theirs: Waves) -> "Scoreboard":
        board = self.split()
        board._requests = {}
        for part, waves in ((self, mine), (other, theirs)):
            for (request, number), lanes in part._requests.items():
                key = request, number + self._count(request.queue) - part._count(request.queue)
                board._requests[key] = board._requests.get(key, 0) | lanes & part._all(waves)
        board._awaited |= other._awaited
        board._incomplete |= other._incomplete
        board._doubtful |= other._doubtful
        board.watched |= other.watched
        return board

    def _count(self, queue: Queue) -> int:
        return self._vector_count if queue is Queue.VECTOR else self._lds_count

    def _issue(self, step: Step, effects: Effects, waves: Waves, pc: int) -> Stop | Jump | None:
        lds, queue = self._lds, effects.queue
        self._progress.pc, lds.latest = pc, []
        if queue in (Queue.LDS, Queue.FLAT):
            lds.arriving = tuple(
                access
                for (request, _), lanes in self._requests.items()
                if request.lds_accesses and request.queue is Queue.VECTOR
                for access in self._part(request, lanes)
            )
        event = step(waves)
        self._vector_count += effects.is_counted_as_vector
        self._lds_count += queue in (Queue.LDS, Queue.FLAT)
        if queue is Queue.FLAT:
            queue = Queue.LDS if lds.latest else Queue.VECTOR
        if queue and (effects.writes or lds.latest):
            lanes = self._all(waves) if queue is Queue.SCALAR else self._on(waves)
            self._requests[_Request(pc, queue, effects.writes, lanes, lds.latest), self._count(queue)] = lanes
            self._awaited |= effects.writes
        return event

    def _wait(self, waits: Waits) -> None:
        """A request has finished if the count that remains is no more than the requests behind it in its queue."""
        last_vector, last_lds = self._vector_count - waits.vector, self._lds_count - waits.lds
        remaining, self._awaited = {}, 0
        for key, lanes in self._requests.items():
            request, number = key
            if request.queue is Queue.SCALAR:
                is_open = waits.scalar > 0
            else:
                is_open = number > (last_vector if request.queue is Queue.VECTOR else last_lds)
            if is_open:
                remaining[key] = lanes
                self._awaited |= request.registers
        self._requests = remaining

    def _refuse_early_use(self, effects: Effects, waves: Waves) -> None:
        for (request, _), lanes in self._requests.items():
            # A load may overwrite one that is ahead of it in its queue.
            is_behind = request.queue is not Queue.SCALAR and effects.queue in (request.queue, Queue.FLAT)
            clashes = request.registers & (effects.reads if is_behind else effects.touched)
            if clashes and lanes & (
                self._all(waves) if clashes & _SCALARS or effects.ignores_exec else self._on(waves)
            ):
                code = min(codes_in(clashes))
                verb = "read" if (effects.reads | effects.keeps) >> code & 1 else "overwritten"
                counter = getattr(self._code.chip.architecture.counters, request.queue.name.lower())
                raise KernelFaultError(
                    f"a register is used before its load is waited for: no wait on {counter} covers "
                    f"{describe(self._code, request.pc)} when {name_of(code, self._code.chip)} is {verb}"
                )

    def _follow_writes(self, effects: Effects, waves: Waves, pc: int) -> None:
        unwritten, every = self._unwritten_lanes, self._all(waves)
        on, used = every if effects.ignores_exec else self._on(waves), effects.reads | effects.keeps
        for code in codes_in(effects.touched & (self._incomplete if effects.ignores_exec else self._doubtful)):
            bit, lanes = 1 << code, on if code >= FIRST_VGPR else every
            if used & bit and unwritten[code] & lanes:
                details = f"{name_of(code, self._code.chip)} is first used before it is written at {{}}"
                register = register_of(code, self._code.chip)
                self._progress.suspects.add(Suspect(Hazard.REGISTER, details, (pc,), register=register))
                # The trial changes what the register starts with, which covers every later use too.
                unwritten[code] = 0
            unwritten[code] &= ~lanes
            self._doubtful &= ~bit
            if not unwritten[code] & every:
                self._incomplete &= ~bit

    def _part(self, request: _Request, lanes: int) -> list[Access]:
        """Its accesses to LDS, for the waves that have some of these lanes."""
        if lanes == request.lanes or not request.lds_accesses:
            return request.lds_accesses
        size = self._progress.lanes // 8
        is_chosen = np.frombuffer(lanes.to_bytes(size * self._batch_size, "little"), f"u{size}") != 0
        return [access.only(is_chosen[access.waves - self._progress.first_wave]) for access in request.lds_accesses]

    def _all(self, waves: Waves) -> int:
        if not self._all_lanes:
            is_whole = len(waves) == self._batch_size
            self._all_lanes = (1 << waves.width * len(waves)) - 1 if is_whole else self._as_set(waves, 0xFF)
        return self._all_lanes

    def _on(self, waves: Waves) -> int:
        if waves.active is None:
            return self._all(waves)
        if self._lanes_on[0] is not waves.active:
            self._lanes_on = waves.active, self._as_set(waves, np.packbits(waves.active, 1, bitorder="little"))
        return self._lanes_on[1]

    def _as_set(self, waves: Waves, packed: np.ndarray | int) -> int:
        rows = np.zeros((self._batch_size, waves.width // 8), np.uint8)
        rows[waves.ids[:, 0]] = packed
        return int.from_bytes(rows.tobytes(), "little")
