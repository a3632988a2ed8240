"""Runs `check` on a text, or with a fault planted in the compiler."""

import json
from dataclasses import replace
from pathlib import Path

from lpfuzz.fuzzer.checking.arguments import CheckArguments
from lpfuzz.fuzzer.checking.check import check_targets
from lpfuzz.fuzzer.checking.requests import prepare
from lpfuzz.fuzzer.processes.scratch import using_scratch

from .command_line import lpfuzz
from .planted import tampered


def check(text, *arguments):
    Path("my model.mlir").write_text(text)
    return check_file("my model.mlir", *arguments)


def check_file(path, *arguments):
    result = lpfuzz("check", "--json", path, *arguments)
    return result.exit_code, json.loads(result.stdout) if result.exit_code < 2 else result.stderr


def notes_of(answer):
    return [(each["line"], each["text"]) for each in answer["notes"]]


def said_in(answer):
    return " ".join(text for _, text in notes_of(answer))


def with_fault(path, rewrite, **options):
    """The answer of a compiler that rewrites each source, once it has formed the dispatches."""
    with using_scratch():
        request = prepare(CheckArguments(str(path), **options))
        (answer,) = check_targets(replace(request, harnesses=[tampered(request.harnesses[0], rewrite=rewrite)]))
    return answer
