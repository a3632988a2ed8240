"""The JSON forms of stored cases and lessons. docs/formats.md describes them."""

from dataclasses import asdict

import numpy as np

from ..generators.configuration import Configuration
from ..generators.errors import UserError
from ..generators.formats import element_type, element_type_of
from ..generators.serialisation import (
    Json,
    array_from_json,
    array_to_json,
    program_from_json,
    program_to_json,
)
from ..generators.targets import target_named
from ..oracles.contracts import FREEDOMS, NEVER_GRANTED
from ..oracles.expectation import Expectation
from ..oracles.symptoms import ErrorClass, ValueClass
from .deviations import Liberty, Miscompile
from .knowledge import Lesson
from .outcomes import Execution, Outcome
from .reproducer import Recipe, Reproducer, Result, Spot
from .triggers import Trigger

CASE_FORMAT = 1


def reproducer_to_json(reproducer: Reproducer) -> Json:
    configuration = reproducer.configuration
    return {
        "format": CASE_FORMAT,
        "configuration": {**asdict(configuration), "target": configuration.target.name},
        "program": reproducer.program and program_to_json(reproducer.program),
        "source": reproducer.source,
        "suffix": reproducer.suffix,
        "inputs": [array_to_json(array) for array in reproducer.inputs],
        "outcome": reproducer.outcome.value,
        "log": reproducer.log,
        "execution": reproducer.execution.value,
        "recipe": asdict(reproducer.recipe),
        "results": [_result_to_json(result) for result in reproducer.results],
        "wrong": reproducer.wrong and asdict(reproducer.wrong),
    }


def reproducer_from_json(data: Json) -> Reproducer:
    if data["format"] > CASE_FORMAT:
        raise UserError(f"This case has format {data['format']}, from a newer lpfuzz. Upgrade lpfuzz to read it.")
    configuration = {
        **_with_tuples(data["configuration"]),
        "target": target_named(data["configuration"]["target"]),
    }
    return Reproducer(
        Configuration(**configuration),
        data["program"] and program_from_json(data["program"]),
        data["source"],
        data["suffix"],
        tuple(map(array_from_json, data["inputs"])),
        Outcome(data["outcome"]),
        data["log"],
        Execution(data["execution"]),
        Recipe(**_with_tuples(data["recipe"])),
        tuple(map(_result_from_json, data["results"])),
        data["wrong"] and Spot(**_with_tuples(data["wrong"])),
    )


def lesson_to_json(lesson: Lesson) -> Json:
    match lesson:
        case Liberty():
            return {"kind": "liberty", "freedom": lesson.freedom.name}
        case Miscompile():
            details = {"kind": "miscompile", "values": lesson.value_class, "error": lesson.error_class}
        case Trigger():
            details = {
                "kind": "trigger",
                "symptom": lesson.symptom,
                "siblings": {own.name: [each.name for each in others] for own, others in lesson.siblings.items()},
                "any_spelling": lesson.any_spelling,
                "scalars_only": lesson.scalars_only,
            }
    return {**details, "pattern": program_to_json(lesson.pattern)}


def lesson_from_json(signature: str, data: Json) -> Lesson:
    if data["kind"] == "liberty":
        return Liberty(signature, next(each for each in (*FREEDOMS, *NEVER_GRANTED) if each.name == data["freedom"]))
    pattern = program_from_json(data["pattern"])
    if data["kind"] == "miscompile":
        return Miscompile(signature, pattern, ValueClass(data["values"]), ErrorClass(data["error"]))
    siblings = {element_type(own): tuple(map(element_type, others)) for own, others in data["siblings"].items()}
    return Trigger(signature, data["symptom"], pattern, siblings, data["any_spelling"], data["scalars_only"])


def _result_to_json(result: Result) -> Json:
    expected = result.expected
    return {
        "reference": array_to_json(result.reference),
        "low": array_to_json(expected.element.from_ordinals(expected.low)),
        "high": array_to_json(expected.element.from_ordinals(expected.high)),
        "nan": array_to_json(np.asarray(expected.nan)),
        "actual": None if result.actual is None else array_to_json(result.actual),
    }


def _result_from_json(data: Json) -> Result:
    reference, low, high, nan = (array_from_json(data[key]) for key in ("reference", "low", "high", "nan"))
    element = element_type_of(reference)
    expected = Expectation(element, element.ordinals(low), element.ordinals(high), nan)
    return Result(reference, expected, data["actual"] and array_from_json(data["actual"]))


def _with_tuples(data: Json) -> Json:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in data.items()}
