"""lpfuzz's verdicts, from Python. docs/python.md describes them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    # It is inside this package only once that is installed.
    from .fuzzer.checking.python_api import Judgement, assert_allowed, check, judge  # pyright: ignore

__all__ = ["Judgement", "assert_allowed", "check", "judge"]


def __getattr__(name: str) -> Any:
    """They are imported on first use, since every process of lpfuzz passes through this file."""
    if name not in __all__:
        raise AttributeError(f"module 'lpfuzz' has no attribute {name!r}")
    return getattr(import_module("lpfuzz.fuzzer.checking.python_api"), name)
