"""Adds to corpus/known/lessons.json what campaigns have learnt of the catalogue's bugs, and of deliberate refusals.

    python benchmarks/lessons.py lpfuzz.db other.db

Only lessons from the installed compilers are taken. Those of a finding that is in no entry are left out.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from lpfuzz.corpus.cases.outcomes import OVER_A_CAP, Outcome
from lpfuzz.corpus.database.renaming import FORMERLY
from lpfuzz.corpus.database.store import scopes_of
from lpfuzz.corpus.known_bugs.catalogue import current, number_of
from lpfuzz.corpus.known_bugs.catalogue_lessons import LESSONS_FILE
from lpfuzz.corpus.known_bugs.deviations import Miscompile, UngrantedFreedom
from lpfuzz.corpus.known_bugs.documents import known_bug_from_json
from lpfuzz.corpus.known_bugs.known_bugs import KnownBug
from lpfuzz.corpus.known_bugs.triggers import Trigger
from lpfuzz.fuzzer.commands.shared import open_store
from lpfuzz.fuzzer.compilers.table import CompilerChoice
from lpfuzz.generators.graph.ops import Form
from lpfuzz.oracles.symptoms import ErrorClass

KERNEL_FORMS = (Form.MATMUL, Form.CONV, Form.ATTENTION, Form.NORMALISE)


def labels_by_scope() -> dict[str, str]:
    """A deviation's scope is a family, for which its first target stands."""
    labels = {}
    for compiler in (CompilerChoice(name).load() for name in ("iree", "triton")):
        for configuration in (each for target in compiler.profile.targets for each in compiler.configurations(target)):
            for scope in scopes_of(configuration):
                labels.setdefault(scope, configuration.label)
    return labels


def is_too_broad(lesson: KnownBug) -> bool:
    """Whether it would blind every campaign to a whole kind of kernel. Each campaign may still learn it for itself."""
    if isinstance(lesson, UngrantedFreedom) or lesson.pattern.nodes[-1].op.form not in KERNEL_FORMS:
        return False
    is_slow = isinstance(lesson, Trigger) and lesson.symptom.outcome in OVER_A_CAP
    is_gross = isinstance(lesson, Miscompile) and lesson.error_class == ErrorClass.GROSS
    return (is_slow or is_gross) and all(value.element.width > 8 for value in lesson.pattern.values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", type=Path, nargs="*")
    labels, seen_on = labels_by_scope(), defaultdict(set)
    for row in json.loads(LESSONS_FILE.read_text()):
        seen_on[current(row["signature"]), json.dumps(row["lesson"])].update(row["seen_on"])
    for database in parser.parse_args().databases:
        with open_store(database) as store:
            for stored, scope, document in store.connection.execute("select signature, scope, document from lessons"):
                signature = stored.partition(FORMERLY)[0]
                lesson = known_bug_from_json(signature, json.loads(document))
                is_refusal = isinstance(lesson, Trigger) and lesson.symptom.outcome == Outcome.UNSUPPORTED
                if scope in labels and (number_of(signature) or is_refusal) and not is_too_broad(lesson):
                    seen_on[current(signature), document].add(labels[scope])
    rows = (
        json.dumps({"signature": signature, "seen_on": sorted(seen_on[signature, text]), "lesson": json.loads(text)})
        for signature, text in sorted(seen_on, key=lambda key: (number_of(key[0]) or 0, key))
    )
    # One to a line, so that a change is easy to read.
    LESSONS_FILE.write_text("[\n" + ",\n".join(rows) + "\n]\n")
    print(f"{len(seen_on)} lessons, of {len({number_of(signature) for signature, _ in seen_on} - {None})} entries")


if __name__ == "__main__":
    main()
