"""How many planted miscompiles lpfuzz's oracle catches, beside plain comparisons on the same programs and inputs.

    python benchmarks/planted.py --programs 600 --each 16
    python benchmarks/planted.py --compiler triton --target gfx942

Every program first goes through the real compiler. An oracle that objects there, to elements that the contract allows,
has raised a false alarm, and gets no credit for objecting to that program with a plant in it. The elements that the
real compiler gets wrong are put right in both runs: nearly every large cast to fp8 has some.
"""

import argparse
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from plants import GENERAL, PLANTS, Mix, Rewrite
from triton_plants import TRITON_PLANTS

from lpfuzz.corpus.cases.case import Case
from lpfuzz.corpus.known_bugs.catalogue import number_of
from lpfuzz.corpus.known_bugs.catalogue_lessons import lessons_for
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.campaign.launch import prepare_lanes
from lpfuzz.fuzzer.compilers.table import CompilerChoice
from lpfuzz.fuzzer.execution.harness import Attempt, Harness
from lpfuzz.fuzzer.execution.recording import reproducer_of
from lpfuzz.fuzzer.execution.verdict import Verdict, judge
from lpfuzz.fuzzer.processes.limits import Limits
from lpfuzz.fuzzer.triage.stages import TriageUnit
from lpfuzz.generators.building.builder import generate_program
from lpfuzz.generators.building.inputs import generate_inputs
from lpfuzz.generators.building.space import ProgramSpace
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import target_named
from lpfuzz.generators.formats import to_f64
from lpfuzz.oracles.reference import reference

PACK_SIZE = 16
POOL_SIZE = 4000
PLANTS_FOR = {"iree": PLANTS, "triton": TRITON_PLANTS}
# Those of torch.testing.assert_close.
RELATIVE_TOLERANCES = {"float32": 1.3e-6, "float16": 1e-3, "bfloat16": 1.6e-2}


@dataclass
class Planted:
    inner: Any
    rewrite: Rewrite

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def compile(self, source: Any, *settings: Any) -> Any:
        return self.inner.compile(replace(source, text=self.rewrite(source.text)), *settings)


@functools.cache
def references_of(case: Case) -> list[Sequence[np.ndarray]]:
    return [reference(case.program, inputs) for inputs in case.input_sets]


def repaired(attempt: Attempt, real: Verdict) -> Attempt:
    """With the reference in each element that is wrong without a plant."""
    if not real.wrong:
        return attempt
    sets = zip(real.allowed, real.attempt.outputs or (), references_of(real.case), attempt.outputs or (), strict=True)
    outputs = tuple(
        tuple(np.where(allowed.rejects(seen), right, own) for allowed, seen, right, own in zip(*results, strict=True))
        for results in sets
    )
    return replace(attempt, outputs=outputs)


def comparing(agree: Callable[[np.ndarray, np.ndarray, str], Any]) -> Callable[[Attempt], bool]:
    def objects(attempt: Attempt) -> bool:
        wanted = references_of(attempt.case)
        pairs = zip(itertools.chain(*attempt.outputs or ()), itertools.chain(*wanted), strict=True)
        with np.errstate(all="ignore"):
            return not all(agree(to_f64(a), to_f64(b), b.dtype.name) for a, b in pairs)

    return objects


@functools.cache
def catalogued(configuration: Configuration) -> KnownBugs:
    """As if every entry were confirmed."""
    return KnownBugs().with_bugs(lesson.bug for lesson in lessons_for(configuration))


ORACLES: dict[str, Callable[[Attempt], bool]] = {
    "lpfuzz": lambda attempt: judge(attempt, KnownBugs()).wrong is not None,
    "lpfuzz, with the catalogue": lambda attempt: (
        judge(attempt, catalogued(attempt.case.configuration)).wrong is not None
    ),
    "Exact": comparing(
        lambda a, b, _: np.where(np.isnan(b), np.isnan(a), (a == b) & (np.signbit(a) == np.signbit(b))).all()
    ),
    "`allclose`, torch's": comparing(
        lambda a, b, name: np.allclose(a, b, RELATIVE_TOLERANCES.get(name, 0), 1e-5, True)
    ),
    "`allclose`, NNSmith's": comparing(lambda a, b, _: np.allclose(a, b, 1e-2, 1e-3, True)),
}


def run(harness: Harness, cases: Sequence[Case]) -> Iterator[Attempt]:
    """Those that compile and run."""
    for start in range(0, len(cases), PACK_SIZE):
        yield from (each for each in harness.packed(list(cases[start : start + PACK_SIZE]))[0] if each.outputs)


def explain(harness: Harness, attempts: Sequence[Attempt]) -> None:
    """lpfuzz's own alarms on the real compiler are triaged, so that they can be read."""
    known_bugs = KnownBugs()
    for attempt in attempts:
        while (verdict := judge(attempt, known_bugs)).wrong:
            report, before = TriageUnit(harness, known_bugs, reproducer_of(verdict, harness), True)(), known_bugs
            known_bugs = known_bugs.with_bugs(report.lessons)
            if (found := report.discovery) and all(e.signature != found.name.signature for e in before.deviations):
                number = number_of(found.name.signature)
                print(f"  {f'known bug {number}' if number else 'not in the catalogue'}: {found.name.title}")
            if known_bugs is before:
                break


def cases_of(mix: Mix, harness: Harness, seed: int) -> Callable[[int], Case]:
    """Each case is made once, since its identity joins its runs with and without a plant."""
    space = ProgramSpace.parse(mix.dtypes, mix.ops, mix.max_ops)
    space = replace(space, language=harness.compiler.profile.languages[0])

    @functools.cache
    def case_at(index: int) -> Case:
        program = generate_program(space, seed, index)
        return Case(harness.configuration, program, generate_inputs(program, seed, index))

    return case_at


def changed_by(rewrite: Rewrite, case_at: Callable[[int], Case], harness: Harness) -> Iterator[Case]:
    for case in map(case_at, range(POOL_SIZE)):
        if rewrite(text := harness.source_of([case]).text) != text:
            yield case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=600, help="for false alarms, besides those that plants change")
    parser.add_argument("--each", type=int, default=16, help="programs for each plant")
    parser.add_argument("--focused", action="store_true", help="only the plants for fp8, softmax, norms and attention")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--compiler", choices=PLANTS_FOR, default="iree")
    parser.add_argument("--target", type=target_named, default="llvm-cpu")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the plants whose names match")
    given = parser.parse_args()

    harness = prepare_lanes(CompilerChoice(given.compiler).load(), {given.target: "auto"}, False, Limits())[0].harness
    pools = {mix: cases_of(mix, harness, given.seed) for mix in PLANTS_FOR[given.compiler]}
    mixes = {
        mix: {name: rewrite for name, rewrite in own.items() if re.search(given.only, name)}
        for mix, own in PLANTS_FOR[given.compiler].items()
        if mix != GENERAL or not given.focused
    }
    plants = {name: rewrite for own in mixes.values() for name, rewrite in own.items()}
    changed = {
        name: list(itertools.islice(changed_by(rewrite, pools[mix], harness), given.each))
        for mix, own in mixes.items()
        for name, rewrite in own.items()
    }
    unchanged = map(pools[GENERAL], range(given.programs))
    wanted = {id(each): each for each in itertools.chain(unchanged, *changed.values())}
    real = {id(attempt.case): judge(attempt, KnownBugs()) for attempt in run(harness, list(wanted.values()))}
    legal = {key: repaired(verdict.attempt, verdict) for key, verdict in real.items()}
    alarms = {name: {key for key, attempt in legal.items() if objects(attempt)} for name, objects in ORACLES.items()}

    print(f"| Miscompile | Programs | {' | '.join(ORACLES)} |")
    caught = np.zeros(len(ORACLES), int)
    for name, rewrite in plants.items():
        cases = [each for each in changed[name] if id(each) in legal]
        broken = replace(harness, compiler=Planted(harness.compiler, rewrite))
        attempts = [repaired(attempt, real[id(attempt.case)]) for attempt in run(broken, cases)]
        counts = [
            sum(id(e.case) not in alarms[own] and objects(e) for e in attempts) for own, objects in ORACLES.items()
        ]
        caught += np.sign(counts)
        print(f"| {name} | {len(attempts)} | {' | '.join(map(str, counts))} |", flush=True)
    print(f"| Kinds caught, of {len(plants)} | | {' | '.join(map(str, caught))} |")
    print(f"| Alarms at allowed results | {len(legal)} | {' | '.join(str(len(e)) for e in alarms.values())} |")
    wrong = [verdict.attempt for verdict in real.values() if verdict.wrong]
    print(f"lpfuzz objects to {len(wrong)} of {len(real)} programs on the real compiler:", flush=True)
    explain(harness, wrong)


if __name__ == "__main__":
    main()
