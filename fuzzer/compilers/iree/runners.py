"""The ways in which an exported `run.sh` can run a target's module, the best first."""

from ....corpus.cases.reproducer import MODULE_FILE, Runner
from ....generators.configuration.configuration import Configuration
from ....generators.configuration.targets import Family, Target
from ....generators.printers.source import ENTRY_POINT
from ...devices import hardware, qemu_setup
from ...processes.gpus import KFD_NODES

DRIVERS = {Family.CPU: "local-sync", Family.ROCM: "hip", Family.CUDA: "cuda"}


def runners_for(configuration: Configuration, function: str = ENTRY_POINT) -> tuple[Runner, ...]:
    target, module = configuration.target, (f"--module={MODULE_FILE}", f"--function={function}")
    arguments = (f"--device={DRIVERS[target.family]}", *module)
    natively = Runner(_needs(target), _hardware_test(target), ("iree-run-module", *arguments))
    if target.is_emulated_gpu:
        return natively, Runner("lpfuzz, for its emulator", "", ("lpfuzz", "emulate", *module), is_emulated=True)
    if target.architecture == "aarch64":
        needs = f"qemu behind a {qemu_setup.LAUNCHER} script, which `lpfuzz doctor` sets up"
        test = f'PATH="$PATH:{qemu_setup.folder_in_shell(configuration.version)}"'
        return natively, Runner(needs, test, (qemu_setup.LAUNCHER, *arguments), is_emulated=True)
    return (natively,)


def _needs(target: Target) -> str:
    if target.family is not Family.CPU:
        return f"iree-run-module and a {target.chip} GPU"
    return "iree-run-module" + (f" on an {target.architecture} machine" if target.architecture else "")


def _hardware_test(target: Target) -> str:
    if target.family is Family.ROCM:
        return f"grep -qsx 'gfx_target_version {hardware.kfd_version(target.chip)}' {KFD_NODES}/*/properties"
    return f'[ "$(uname -m)" = {target.architecture} ]' if target.architecture == "aarch64" else ""
