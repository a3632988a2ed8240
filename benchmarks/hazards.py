"""The emulator's checks of waits and races, on generated kernels: what they report, cost and catch.

    python benchmarks/hazards.py --target gfx942 --each 8

First each program runs as it is, with and without the checks. Then single `s_waitcnt` and `s_barrier` instructions are
removed from its kernels, which run on one workgroup. An instruction was *needed* if the kernel without it stores other
bytes, or faults, in one of the schedules of late_execution.py. Exits 1 if under 9 in 10 of those are caught.
"""

import argparse
import copy
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from unittest.mock import patch

from late_execution import Schedule

from lpfuzz.corpus.cases.case import Case, Failure, packed_inputs
from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler
from lpfuzz.fuzzer.devices.device import Call
from lpfuzz.fuzzer.devices.hip_standin import api, emulation
from lpfuzz.fuzzer.emulator import launch, scheduler
from lpfuzz.fuzzer.emulator.code_object import Kernel
from lpfuzz.fuzzer.emulator.errors import KernelFaultError, UnknownInstructionError
from lpfuzz.fuzzer.emulator.memory import UNWRITTEN, DeviceMemory
from lpfuzz.fuzzer.emulator.spaces import GlobalSpace
from lpfuzz.fuzzer.execution.harness import Harness
from lpfuzz.generators.building.builder import generate_program
from lpfuzz.generators.building.inputs import generate_inputs
from lpfuzz.generators.building.space import ProgramSpace
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import target_named
from lpfuzz.generators.graph.ops import Group

GOAL = 0.9
# How many of each are removed from one kernel, in turn. Few kernels have a barrier.
REMOVALS = {"s_waitcnt": 1, "s_barrier": 3}
# A kernel that takes longer on one workgroup is left out, as each removal runs it up to four times.
MAX_STEPS = 8000
NOP = bytes.fromhex("000080bf")
SCHEDULES = ((False, ()), (True, ()), (False, (1,)), (True, (0,)))

Stored = dict[tuple[int, int], bytes]


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    grid: launch.Extent
    block: launch.Extent
    shared_bytes: int
    arguments: Sequence[bytes]
    memory: DeviceMemory

    def run(self) -> None:
        launch.launch(self.kernel, self.grid, self.block, self.shared_bytes, self.arguments, self.memory)

    def unchecked(self, run_waves: Callable[..., None] = scheduler.run) -> GlobalSpace:
        space = GlobalSpace(self.memory)
        with (
            patch.object(launch, "run_checked", lambda run, *_: run(space, scheduler.Monitor())),
            patch.object(scheduler, "run", run_waves),
        ):
            try:
                self.run()
            except BaseException:
                space.undo()
                raise
        return space

    def stored_in(self, schedule: Schedule) -> Stored | None:
        """None after a fault. Memory is left as it was."""
        try:
            space = self.unchecked(schedule.run)
        except (KernelFaultError, UnknownInstructionError):
            return None
        stored = {extent: saved.data.tobytes() for extent, saved in space.snapshot().items()}
        space.undo()
        return stored

    def is_reported(self, outputs: Stored) -> bool:
        before = {extent: self.memory.save(*extent) for extent in outputs}
        try:
            self.run()
            return any(self.memory.marks_of(*extent).max() > UNWRITTEN for extent in outputs)
        except KernelFaultError:
            return True
        finally:
            self.memory.restore(before)

    def without(self, address: int) -> "Launch":
        code = copy.copy(self.kernel.code)
        code.image = code.image[:address] + NOP + code.image[address + len(NOP) :]
        return replace(self, kernel=replace(self.kernel, code=code))


@dataclass
class Measurement:
    choices: random.Random
    programs: int = 0
    reports: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: {"with": 0.0, "without": 0.0})
    removals: Counter[tuple[str, bool, bool]] = field(default_factory=Counter)
    """By instruction, whether it was needed, and whether its removal was reported."""
    misses: list[str] = field(default_factory=list)
    _decoded: set[Kernel] = field(default_factory=set)

    def add(self, module: bytes, calls: Sequence[Call]) -> None:
        if isinstance(answer := emulation.invoke(module, calls), Failure):
            self.reports.append(answer.log)
            return
        seen: set[str] = set()

        def remove_and_run(*given: Any) -> None:
            *fields, _recorder = given
            whole = Launch(*fields)
            if whole.kernel.name not in seen:
                seen.add(whole.kernel.name)
                self._remove_from(replace(whole, grid=(1, 1, 1)))
            self._time(whole)

        # The last inputs are ordinary values. A NaN would hide what else reaches a result.
        with patch.object(api, "launch", remove_and_run):
            emulation.invoke(module, calls[-1:])

    def _time(self, whole: Launch) -> None:
        # Neither of the timed runs should pay for decoding.
        if whole.kernel not in self._decoded:
            self._decoded.add(whole.kernel)
            whole.unchecked().undo()
        start = time.thread_time()
        space = whole.unchecked()
        self.seconds["without"] += time.thread_time() - start
        space.undo()
        start = time.thread_time()
        whole.run()
        self.seconds["with"] += time.thread_time() - start

    def _remove_from(self, intact: Launch) -> None:
        first = Schedule(*SCHEDULES[0], MAX_STEPS)
        if (expected := intact.stored_in(first)) is None:
            return

        def depends_on_the_schedule(tried: Launch) -> bool:
            return any(tried.stored_in(Schedule(*row, 2 * first.steps)) != expected for row in SCHEDULES)

        if depends_on_the_schedule(intact):
            self.misses.append(f"{intact.kernel.name}, as it was compiled")
            return
        for name, count in REMOVALS.items():
            addresses = [address for address, reached in first.reached.items() if reached == name]
            for address in self.choices.sample(addresses, min(count, len(addresses))):
                changed = intact.without(address)
                is_needed, is_reported = depends_on_the_schedule(changed), changed.is_reported(expected)
                self.removals[name, is_needed, is_reported] += 1
                if is_needed and not is_reported:
                    self.misses.append(f"{intact.kernel.name} without the {name} at {address:#x}")

    def summarise(self) -> bool:
        """Whether the goal is met."""
        print(f"{self.programs} programs as they are: {len(self.reports)} packs end in a report")
        print("".join(self.reports), end="")
        with_checks, without = self.seconds["with"], self.seconds["without"]
        print(
            f"emulation: {with_checks:.1f} CPU-s with the checks, {without:.1f} without: {with_checks / without:.2f}x"
        )
        is_met = True
        for name in REMOVALS:
            caught, missed = self.removals[name, True, True], self.removals[name, True, False]
            also, spare = self.removals[name, False, True], self.removals[name, False, False]
            print(f"{name}: caught {caught} of {caught + missed} needed, and reported {also} of {also + spare} others")
            is_met &= caught >= GOAL * (caught + missed)
        for miss in self.misses:
            print(f"  missed: {miss}")
        return is_met


def generated_packs(chip: str, each: int, seed: int) -> Iterator[tuple[int, bytes, list[Call]]]:
    harness = Harness(Configuration(target_named(chip)), IreeCompiler.load(), None)
    for group in Group:
        space, cases = ProgramSpace.parse(["f32,f16,bf16"], [group.value], max_ops=2), []
        for index in range(each):
            program = generate_program(space, seed, index)
            cases.append(Case(harness.configuration, program, generate_inputs(program, seed, index)))
        for pack in dict.fromkeys(attempt.pack for attempt in harness.packed(cases)[0] if attempt.pack):
            yield len(pack.cases), pack.artifact.data, [Call(inputs, None) for inputs in packed_inputs(pack.cases)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=("gfx90a", "gfx942", "gfx950"), default="gfx942")
    parser.add_argument("--each", type=int, default=8, help="programs of each op group")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()

    measurement = Measurement(random.Random(given.seed))
    # Compiling forks, which is not safe once the runtime has started its threads.
    for programs, module, calls in list(generated_packs(given.target, given.each, given.seed)):
        measurement.programs += programs
        measurement.add(module, calls)
    return int(not measurement.summarise())


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    # The runtime's threads may call the HIP stand-in while Python shuts down.
    os._exit(status)
