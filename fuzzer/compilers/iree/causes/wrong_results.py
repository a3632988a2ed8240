"""Where a program that compiles goes wrong. The experiments come in the order of how much they prove."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from .....corpus.cases.explanation import Cause, PipelineStage
from .....corpus.cases.outcomes import Recheck
from .....corpus.cases.reproducer import SOURCE_STEM
from .....corpus.signatures.diagnostics import is_hazard, symptom_of
from .....corpus.signatures.wrong_results import typed_ops
from .....generators.configuration.configuration import Configuration
from ...experiments import Inquest
from .copies import ADDS_COPIES, REMOVES_COPIES, with_copies
from .dumps import ONE_THREAD, Dump, change_by, dumps_of, shortened, texts_of, whole_log
from .meanings import wrongness_of
from .skipping import without
from .tool import Tool

# Of one pass, in the compile of a reduced case.
_MOST_RUNS = 256
_LLVM_LIMIT = "--opt-bisect-limit"
_LLVM_PASS = re.compile(r"^BISECT: running pass \((\d+)\) (.*?) on ", re.M)
_TARGETS = re.compile(r".*#hal\.(executable|device)\.target.*")
_TORCH_OP = re.compile(r"torch\.aten\.[\w.]+")


def cause_of_wrong_result(compiler: Tool, inquest: Inquest) -> Cause:
    """Also of a failure at run time."""
    dumps = dumps_of(compiler, inquest)
    readable = [dump for dump in dumps if dump.stage is not PipelineStage.HOST] if inquest.case.wrong else []
    return _Search(compiler, inquest, dumps, wrongness_of(readable, inquest)).cause()


@dataclass(frozen=True, eq=False)
class _Search:
    compiler: Tool
    inquest: Inquest
    dumps: Sequence[Dump]
    wrongness: dict[Dump, bool]

    def cause(self) -> Cause:
        suspects = self._suspects
        if self._first_wrong and len(suspects) == 1:
            said = f"The IR is right before `{suspects[0].pass_name}`, and computes a wrong value after it."
            return self._blaming(suspects[0], said)
        if self._first_wrong:
            return self._among_unreadable()
        if suspects and suspects[0].stage is PipelineStage.HOST:
            return self._in_llvm("The IR that LLVM is given computes the right value.")
        return self._by_leaving_out()

    @cached_property
    def _first_wrong(self) -> Dump | None:
        """Of those after the last that is right."""
        return next((dump for dump in self._after_last_right if dump in self.wrongness), None)

    @cached_property
    def _after_last_right(self) -> Sequence[Dump]:
        right = [at for at, dump in enumerate(self.dumps) if self.wrongness.get(dump) is False]
        return self.dumps[right[-1] + 1 if right else 0 :]

    @cached_property
    def _suspects(self) -> Sequence[Dump]:
        later = self._after_last_right
        return later[: later.index(self._first_wrong) + 1] if self._first_wrong else later

    def _among_unreadable(self) -> Cause:
        suspects, stages = self._suspects, {dump.stage for dump in self._suspects}
        stage = stages.pop() if len(stages) == 1 else None
        said = f"The IR is wrong after `{suspects[-1].pass_name}`, and cannot be read for some passes before."
        first = self.dumps.index(suspects[0])
        texts = [self.dumps[first - 1].generic if first else self.inquest.case.source, *(e.generic for e in suspects)]
        ops = [set(_TORCH_OP.findall(text)) for text in texts]
        rewriting = [dump for dump, old, new in zip(suspects, ops, ops[1:], strict=False) if old != new]
        if len(rewriting) == 1:
            return self._blaming(rewriting[0], f"{said} Only `{rewriting[0].pass_name}` rewrites torch's ops.")
        if cures := self._cures(rewriting or suspects):
            return self._blaming_one_of(cures, f"{said} ")
        names = _listed(rewriting or suspects)
        return Cause(stage, None, f"{said} Nothing tells apart {names}.", identity=self._with_ops(names))

    def _by_leaving_out(self) -> Cause:
        if (found := self._in_llvm("")).pass_name:
            return found
        right = [dump for dump in self.dumps if self.wrongness.get(dump) is False][-1:]
        said = "".join(f"The IR is right after `{dump.pass_name}`, and later cannot be read. " for dump in right)
        if not (right and right[0].stage is PipelineStage.CODEGEN):
            if (alike := self._alike_until_kernels()) is None:
                return self._on_any_target(said)
            said += f"Until code generation, its IR is the same as for {alike.target.name}, where it passes. "
        if cures := self._cures([dump for dump in self._suspects if dump.stage is PipelineStage.CODEGEN]):
            return self._blaming_one_of(cures, said)
        return Cause(PipelineStage.CODEGEN, None, f"{said}{self._no_cure} LLVM's required passes are not ruled out.")

    def _on_any_target(self, said: str) -> Cause:
        if self._passes_with_copies():
            said += f"It passes with a copy of each tensor that is updated in place, which `{ADDS_COPIES}` must add."
            return Cause(PipelineStage.STREAM, ADDS_COPIES, said)
        if cures := self._cures(self._suspects):
            return replace(self._blaming_one_of(cures, said), identity=f"without {_listed(cures)}")
        return Cause(None, None, said + self._no_cure)

    def _passes_with_copies(self) -> bool:
        inquest = self.inquest
        stop = (ONE_THREAD, "--compile-to=flow", "--mlir-print-op-generic", "--mlir-print-local-scope")
        flow = self.compiler.invoke(inquest.case.source, inquest.configuration, inquest.limits, *stop)[1]
        text = with_copies(flow.decode(errors="replace"))
        if not (text and self._can_skip and (keeping := without(self.compiler, REMOVES_COPIES))):
            return False

        def result_of(source: str) -> Recheck:
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="lpfuzz-") as file:
                print(source, file=file, flush=True)
                swapping = ("sh", "-c", f'cp "$0" {SOURCE_STEM}.mlir && exec "$@"', file.name, *keeping.launcher)
                return inquest.result_with(keeping.started_by(*swapping), ("--compile-from=flow",))

        return result_of(text) is Recheck.PASSES and result_of(flow.decode()) is Recheck.SAME

    def _blaming_one_of(self, cures: Sequence[Dump], said: str) -> Cause:
        """Of two, one prepares the way for the other: that of the earlier stage, or else the one that changes more."""
        said += _without(cures)
        if len(cures) > 2:
            stages = {cure.stage for cure in cures}
            return Cause(stages.pop() if len(stages) == 1 else None, None, f"{said} Nothing tells which is at fault.")
        runs, order = list(map(self._run_that_matters, cures)), list(PipelineStage)
        last = max((run.stage for run in runs), key=order.index)
        runs = [run for run in runs if run.stage is last]
        blamed = min(runs, key=lambda run: sum(map(len, change_by(run, self._texts))))
        reason = "changes fewer lines" if len(runs) > 1 else "is in the later stage"
        said += f" `{blamed.pass_name}` {reason}." * (len(cures) > 1)
        return self._blaming(blamed, f"{said} It may still be right itself, and only bring on the bug.")

    def _run_that_matters(self, cure: Dump) -> Dump:
        """Of a pass that runs several times: the first with which the case fails, when all later ones are left out."""
        own = [dump for dump in self.dumps if dump.pass_class == cure.pass_class]

        def sparing(runs: int) -> Tool:
            return without(self.compiler, cure.pass_class, runs) or self.compiler

        def passes_with(runs: int) -> bool:
            return self.inquest.result_with(sparing(runs), ()) is Recheck.PASSES

        if len(own) == 1:
            return cure
        texts = texts_of(sparing(_last_that(passes_with, _MOST_RUNS)), self.inquest)
        return next((dump for dump in own if texts[dump.position + 1 :][:1] != [self._texts[dump.position + 1]]), cure)

    @cached_property
    def _texts(self) -> list[str]:
        return texts_of(self.compiler, self.inquest)

    @property
    def _no_cure(self) -> str:
        if not self.inquest.has_time():
            return "There was no time to leave out each pass in turn."
        if without(self.compiler, None) is None:
            return "No pass could be left out: that needs a compiler for x86-64 with its symbols."
        if not self._can_skip:
            return "It does not fail in one way each time, so leaving out a pass would show nothing."
        return "Leaving out a single pass never makes it pass."

    @cached_property
    def _can_skip(self) -> bool:
        control = without(self.compiler, None)
        return control is not None and self.inquest.result_with(control, ()) is Recheck.SAME

    def _cures(self, among: Sequence[Dump]) -> list[Dump]:
        """The passes without which the case passes, twice. Each is left out wherever it runs."""
        if not (self.inquest.has_time() and self._can_skip):
            return []
        firsts, cures = {dump.pass_class: dump for dump in reversed(among)}, []
        for dump in sorted(firsts.values(), key=lambda dump: dump.position):
            changed = without(self.compiler, dump.pass_class) if self.inquest.has_time() else None
            if changed and all(self.inquest.result_with(changed, ()) is Recheck.PASSES for _ in range(2)):
                cures.append(dump)
        # With some passes untried, the wrong one might be blamed.
        return cures if self.inquest.has_time() else []

    def _alike_until_kernels(self) -> Configuration | None:
        def host_side(configuration: Configuration) -> str:
            stop = (ONE_THREAD, "--compile-to=stream", "--mlir-print-local-scope")
            _, module = self.compiler.invoke(self.inquest.case.source, configuration, self.inquest.limits, *stop)
            return _TARGETS.sub("", module.decode(errors="replace"))

        # A fault of the process may as well be in the host's code or in the runtime, which differ between targets too.
        if (failure := self.inquest.case.failure) and not is_hazard(symptom_of(failure)):
            return None
        own = host_side(self.inquest.configuration)
        return next((other for other in self.inquest.right_on() if own and host_side(other) == own), None)

    def _in_llvm(self, said: str) -> Cause:
        """By LLVM's own bisection, which skips its optional passes from some number on."""

        def result_with(limit: int) -> Recheck:
            return self.inquest.result_with(self.compiler, (f"{_LLVM_LIMIT}={limit}",))

        target = self.inquest.configuration.target
        identity = self._with_ops(f"LLVM for {'aarch64' if target.architecture == 'aarch64' else target.family}")
        if (result := result_with(0)) is Recheck.SAME:
            said += " It is wrong without LLVM's optional passes too: see instruction selection, and linked routines."
            return Cause(PipelineStage.LLVM, None, said, identity=identity)
        if result is not Recheck.PASSES:
            said += " Without LLVM's optional passes it fails in another way, so no pass can be named."
            return Cause(PipelineStage.LLVM, None, said, identity=identity)
        names = dict(_LLVM_PASS.findall(whole_log(self.compiler, self.inquest, ONE_THREAD, f"{_LLVM_LIMIT}=-1")))
        good = _last_that(lambda limit: result_with(limit) is Recheck.PASSES, max(map(int, names), default=0))
        name = names.get(str(good + 1))
        said += f" It passes with `{_LLVM_LIMIT}={good}`, and fails once LLVM also runs `{name}`."
        return Cause(PipelineStage.LLVM, name, said.strip(), identity=self._with_ops(name or ""))

    def _blaming(self, dump: Dump, evidence: str) -> Cause:
        before, after = map(shortened, change_by(dump, self._texts))
        identity = self._with_ops(dump.pass_name)
        return Cause(dump.stage, dump.pass_name, evidence, before=before, after=after, identity=identity)

    def _with_ops(self, culprit: str) -> str:
        """One pass holds many bugs, but its rewrite of one op on one class of types is one piece of code."""
        program = self.inquest.case.program
        return f"{culprit} on {typed_ops(program)}" if program else ""


def _last_that(passes_with: Callable[[int], bool], bad: int) -> int:
    """It passes with 0."""
    good = 0
    while bad - good > 1:
        good, bad = (middle, bad) if passes_with(middle := (good + bad) // 2) else (good, middle)
    return good


def _listed(dumps: Sequence[Dump]) -> str:
    return ", ".join(dict.fromkeys(f"`{dump.pass_name}`" for dump in dumps))


def _without(cures: Sequence[Dump]) -> str:
    return f"It passes with {'any one of ' * (len(cures) > 1)}{_listed(cures)} left out."
