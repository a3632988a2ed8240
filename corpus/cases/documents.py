"""The JSON forms of stored cases. docs/formats.md describes them."""

import base64
from dataclasses import asdict

import numpy as np

from ...generators.configuration.configuration import Configuration, Frontend
from ...generators.configuration.targets import OF_A_COMMAND, target_named
from ...generators.configuration.tuning import Tuning
from ...generators.errors import UserError
from ...generators.formats import element_type_of
from ...generators.graph.serialisation import Json, array_from_json, array_to_json, program_from_json, program_to_json
from ...generators.printers.source import ENTRY_POINT
from ...oracles.expectation import Expectation
from .case import Case
from .explanation import Cause, Impact, PipelineStage, Rank
from .outcomes import Execution, Outcome
from .reproducer import Answer, Blame, ElementIndex, Probe, Recipe, Reproducer, Result, Runner

CASE_FORMAT = 1


def reproducer_to_json(reproducer: Reproducer) -> Json:
    return {
        "format": CASE_FORMAT,
        "configuration": configuration_to_json(reproducer.configuration),
        "program": reproducer.program and program_to_json(reproducer.program),
        "source": reproducer.source,
        "suffix": reproducer.suffix,
        "python": reproducer.python,
        "inputs": [array_to_json(array) for array in reproducer.inputs],
        "outcome": reproducer.outcome.value,
        "log": reproducer.log,
        "execution": reproducer.execution.value,
        "recipe": asdict(reproducer.recipe),
        "results": [_result_to_json(result) for result in reproducer.results],
        "wrong": reproducer.wrong and asdict(reproducer.wrong),
        "blame": reproducer.blame and asdict(reproducer.blame),
        "probes": list(map(asdict, reproducer.probes)),
        "function": reproducer.function,
        "source_ops": reproducer.source_ops,
        "binary": base64.b64encode(reproducer.binary).decode(),
        "compared_with": reproducer.compared_with,
        "compile_log": reproducer.compile_log,
        "cause": reproducer.cause and asdict(reproducer.cause),
        "impact": reproducer.impact and asdict(reproducer.impact),
        "listing": reproducer.listing,
        "answers": [{**asdict(each), "value": _optional_array(each.value)} for each in reproducer.answers],
    }


def reproducer_from_json(data: Json) -> Reproducer:
    if data["format"] > CASE_FORMAT:
        raise UserError(f"This case has format {data['format']}, from a newer lpfuzz. Upgrade lpfuzz to read it.")
    return Reproducer(
        configuration_from_json(data["configuration"]),
        data["program"] and program_from_json(data["program"]),
        data["source"],
        data["suffix"],
        tuple(map(array_from_json, data["inputs"])),
        Outcome(data["outcome"]),
        data["log"],
        Execution(data["execution"]),
        _recipe_from_json(data["recipe"]),
        tuple(map(_result_from_json, data["results"])),
        data["wrong"] and ElementIndex(**_with_tuples(data["wrong"])),
        data["listing"],
        tuple(map(_answer_from_json, data["answers"])),
        data["python"],
        data["blame"] and Blame(**_with_tuples(data["blame"])),
        tuple(Probe(**{**each, "outcome": Outcome(each["outcome"])}) for each in data["probes"]),
        data.get("function", ENTRY_POINT),
        tuple(data.get("source_ops", ())),
        base64.b64decode(data.get("binary", "")),
        data.get("compared_with", ""),
        data.get("compile_log", ""),
        _cause_from_json(data["cause"]) if data.get("cause") else None,
        Impact(**{**data["impact"], "rank": Rank(data["impact"]["rank"])}) if data.get("impact") else None,
    )


def _cause_from_json(data: Json) -> Cause:
    return Cause(**{**data, "stage": data["stage"] and PipelineStage(data["stage"])})


def case_to_json(case: Case) -> Json:
    return {
        "program": program_to_json(case.program),
        "input_sets": [[array_to_json(array) for array in inputs] for inputs in case.input_sets],
    }


def configuration_to_json(configuration: Configuration) -> Json:
    tuning = configuration.tuning and tuning_to_json(configuration.tuning)
    return {**asdict(configuration), "target": configuration.target.name, "tuning": tuning}


def tuning_to_json(tuning: Tuning) -> Json:
    return {**asdict(tuning), "options": dict(tuning.options), "sizes": dict(tuning.sizes)}


def _tuning_from_json(data: Json) -> Tuning:
    return Tuning(data["pipeline"], tuple(data["options"].items()), tuple(data["sizes"].items()), data["text"])


def configuration_from_json(data: Json) -> Configuration:
    named = {"target": target_named(data["target"]), "frontend": Frontend(data["frontend"])}
    named["tuning"] = _tuning_from_json(data["tuning"]) if data.get("tuning") else None
    # Before it had a key of its own, a command's tool was the start of its version.
    tool = data["version"].rpartition("+")[0] if named["target"] is OF_A_COMMAND else ""
    return Configuration(**{"tool": tool, **_with_tuples(data), **named})


def _result_to_json(result: Result) -> Json:
    expected = result.expected
    return {
        "reference": array_to_json(result.reference),
        "low": array_to_json(expected.element.from_ordinals(expected.low)),
        "high": array_to_json(expected.element.from_ordinals(expected.high)),
        "nan": array_to_json(np.asarray(expected.nan)),
        "actual": _optional_array(result.actual),
    }


def _result_from_json(data: Json) -> Result:
    reference, low, high, nan = (array_from_json(data[key]) for key in ("reference", "low", "high", "nan"))
    element = element_type_of(reference)
    expected = Expectation(element, element.ordinals(low), element.ordinals(high), nan)
    return Result(reference, expected, data["actual"] and array_from_json(data["actual"]))


def _recipe_from_json(data: Json) -> Recipe:
    runners = tuple(Runner(**_with_tuples(each)) for each in data["runners"])
    return Recipe(**{**_with_tuples(data), "runners": runners})


def _answer_from_json(data: Json) -> Answer:
    value = data["value"] and array_from_json(data["value"])
    return Answer(data["label"], Execution(data["execution"]), Outcome(data["outcome"]), value)


def _optional_array(array: np.ndarray | None) -> Json | None:
    return None if array is None else array_to_json(array)


def _with_tuples(data: Json) -> Json:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in data.items()}
