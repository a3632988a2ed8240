"""Runs a module's initializer as an ordinary call.

IREE's binding keeps the GIL while it makes a context. An initializer that uploads a constant or launches a kernel then
waits for a thread of the runtime, which waits for the GIL to call the stand-in. An ordinary call releases the GIL.
"""

import struct
from typing import Any

# Of one length, so that nothing in the module moves.
_INITIALIZER, _POSTPONED = "__init", "__late"


def postpone_initializer(module: bytes) -> bytes:
    """Renames it, so that making a context does not run it."""
    return module.replace(_flatbuffer_string(_INITIALIZER), _flatbuffer_string(_POSTPONED))


def run_postponed_initializers(runtime: Any) -> None:
    """From now on, in this process, each new context runs them before it is handed out."""
    make_context = runtime.VmContext

    def make_initialized_context(instance: Any, modules: list[Any]) -> Any:
        context = make_context(instance, modules)
        for module in modules:
            if function := module.lookup_function(_POSTPONED):
                context.invoke(function, runtime.VmVariantList(0), runtime.VmVariantList(0))
        return context

    runtime.VmContext = make_initialized_context


def _flatbuffer_string(text: str) -> bytes:
    return struct.pack("<I", len(text)) + text.encode() + b"\0"
