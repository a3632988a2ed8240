"""The options of `run`, `sweep`, `bundle` and `run-bundle`."""

import math
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...generators.configuration.configuration import Frontend
from ...generators.configuration.targets import TARGETS, Target
from ...generators.errors import UserError
from ...generators.graph.ops import Group
from ..compilers.table import COMPILERS, CompilerChoice
from .compilers import Builds, build_options, chosen_compiler, frontends_for, targets_for
from .shared import db_option, json_option, with_options

if TYPE_CHECKING:
    from ..campaign.options import Options


_MAX_SEED = 2**63 - 1


class _Duration(click.FloatRange):
    def __init__(self) -> None:
        super().__init__(min=0, max=1e7, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


def _count(name: str, text: str, most: int | None = None, **details: Any) -> Callable[..., Any]:
    return click.option(name, type=click.IntRange(1, most), help=text, **{"metavar": "N", **details})


def _flag(name: str, text: str) -> Callable[..., Any]:
    return click.option(name, is_flag=True, help=text)


def _names(name: str, metavar: str, text: str) -> Callable[..., Any]:
    return click.option(name, multiple=True, metavar=metavar, help=text)


jobs_option = _count("--jobs", "Default: every usable core.")
fail_on_new_option = _flag("--fail-on-new", "Exit 1 if there is a new finding.")

_SHARED_OPTIONS = (
    _names("--target", "T", f"Repeatable: {', '.join(TARGETS)}. Default: llvm-cpu, or gfx942 for Triton and FlyDSL."),
    jobs_option,
    _names("--dtypes", "A,B", "Types, by MLIR, numpy or torch name, or fp8. Default: all but fp6."),
    _names("--ops", "A,B", f"Op groups: {', '.join(Group)}. Default: all."),
    click.option(
        "--frontend",
        type=click.Choice([Frontend.LINALG.value, Frontend.TORCH.value]),
        multiple=True,
        help="How programs are written. Default: both, if torch is installed.",
    ),
    click.option(
        "--compiler", type=click.Choice([row.name for row in COMPILERS]), help="The compiler under test. Default: iree."
    ),
    build_options,
    click.option("--format", type=click.Choice(["mlir", "onnx"]), help="What --command reads. Default: mlir."),
    _flag("--strict", "Grant no freedom that skips a rounding or flushes a value."),
    _count("--timeout", "CPU-seconds for one program's compile.", 86400, default=20, show_default=True, metavar="S"),
    _count("--memory", "Address space for one compile.", 4096, default=4, show_default=True, metavar="GIB"),
    click.option(
        "--known/--no-known",
        default=None,
        help="Confirm the whole catalogue of known bugs first, or do not use it. Default: confirm it as needed.",
    ),
    _flag("--no-reduce", "Store failing cases as they are."),
    _flag("--no-explain", "Leave causes and impacts to `lpfuzz explain`."),
    fail_on_new_option,
    db_option,
    json_option,
    click.argument("flags", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMPILER FLAGS]"),
)
# A sweep has none of these, as its programs are a fixed table.
_DRAWING_OPTIONS = (
    click.option("--hours", type=_Duration(), metavar="H", help="The budget. With none, it runs until interrupted."),
    click.option("--minutes", type=_Duration(), metavar="M", help="The budget, added to --hours."),
    _count("--cases", "The budget, in programs."),
    click.option("--seed", type=click.IntRange(0, _MAX_SEED), metavar="N", help="Default: random, and printed."),
    click.option(
        "--size",
        type=click.Choice(["small", "kernel", "mixed"]),
        default="mixed",
        show_default=True,
        help="Small programs, kernels at the sizes of real models, or each for half of the CPU time.",
    ),
    click.option("--save-cases", type=click.Path(file_okay=False, path_type=Path), help="Gets each program's source."),
    _flag("--no-steer", "Leave known failures in the programs."),
    _flag("--no-vary-flags", "Draw no flags and no tile configurations. Your flags after `--` still hold."),
    _count("--pack", "Programs in one compile. Default: by the rate of failures.", 1024),
)
shared_options = partial(with_options, _SHARED_OPTIONS)
campaign_options = partial(with_options, (_SHARED_OPTIONS[0], *_DRAWING_OPTIONS, *_SHARED_OPTIONS[1:]))


@dataclass(frozen=True)
class CampaignArguments:
    """The values of `campaign_options`. The defaults are for a command that has only `shared_options`."""

    target: Sequence[str]
    jobs: int | None
    dtypes: Sequence[str]
    ops: Sequence[str]
    frontend: Sequence[str]
    compiler: str | None
    builds: Builds
    format: str | None
    strict: bool
    timeout: int
    memory: int
    known: bool | None
    no_reduce: bool
    fail_on_new: bool
    db: Path
    as_json: bool
    flags: tuple[str, ...]
    no_explain: bool = False
    hours: float | None = None
    minutes: float | None = None
    cases: int | None = None
    seed: int | None = 0
    size: str = "small"
    save_cases: Path | None = None
    no_steer: bool = False
    no_vary_flags: bool = True
    pack: int | None = None
    baseline: str | None = None
    coverage: bool | None = False
    no_guide: bool = False
    no_seeds: bool = False
    aim: re.Pattern[str] | None = None

    @property
    def baseline_choice(self) -> CompilerChoice | None:
        if self.baseline is None:
            return None
        if not self.choice.compiler.releases:
            raise UserError(f"--baseline needs a compiler that has releases, and {self.choice.name} has none.")
        return replace(self.choice, build=self.choice.compiler.anchored(self.baseline))

    @property
    def choice(self) -> CompilerChoice:
        return chosen_compiler(self.compiler, self.builds, self.format, self.frontend)

    @property
    def targets(self) -> list[Target]:
        return targets_for(self.choice, self.target)

    def options(self) -> "Options":
        from ...corpus.known_bugs.catalogue import entries_of
        from ...generators.building.space import ProgramSpace, Size
        from ..campaign.options import CatalogueUse, Options, usable_cores

        space = ProgramSpace.parse(self.dtypes or None, self.ops or None)
        if stray := [word for word in self.flags if not word.startswith("-")]:
            raise UserError(f"{stray[0]!r} is no option. Compiler flags go after `--`, each as one word: --name=value.")
        if self.known and not entries_of(self.choice.name):
            raise UserError("--known confirms the catalogue, which holds no bug of this compiler.")
        if self.aim and self.coverage is False:
            raise UserError("--aim steers by coverage, so it does not go with --no-coverage.")
        return Options(
            seed=secrets.randbelow(10**9) if self.seed is None else self.seed,
            space=space,
            seconds=3600 * (self.hours or 0) + 60 * (self.minutes or 0) or None,
            cases=self.cases,
            jobs=self.jobs or usable_cores(),
            pack_size=self.pack,
            reduce=not self.no_reduce,
            steer=not self.no_steer,
            save_cases=self.save_cases,
            frontends=frontends_for(self.choice, self.frontend, space),
            vary_flags=not self.no_vary_flags,
            catalogue={None: CatalogueUse.AS_NEEDED, True: CatalogueUse.WHOLE, False: CatalogueUse.NONE}[self.known],
            size=Size(self.size),
            guide=not self.no_guide,
            seeds=not self.no_seeds,
            explain=not self.no_explain,
        )
