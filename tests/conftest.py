import os

# Before numpy loads. Every core has a test process of its own.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from support.browser import address, browser, gate, page  # noqa: F401
from support.night import copy_of_night

from lpfuzz.fuzzer.campaign import launch
from lpfuzz.fuzzer.campaign.lane import lanes_for
from lpfuzz.fuzzer.compilers.table import CompilerChoice
from lpfuzz.fuzzer.processes.limits import Limits
from lpfuzz.generators.configuration.targets import TARGETS
from lpfuzz.generators.errors import MachineError

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_device_server():
    """A campaign stops its own to save memory. In this process, the next test would wait seconds for another."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "isolation", SimpleNamespace(stop_all=lambda: None))
        yield


@pytest.fixture(scope="session")
def harness_for():
    def make(target, strict=False, device="auto", variant=0, compiler="iree"):
        try:
            loaded = CompilerChoice(compiler).load()
        except MachineError as error:
            if compiler == "iree":
                raise
            pytest.skip(str(error))
        return lanes_for(loaded, TARGETS[target], device, strict, Limits())[variant].harness

    return make


@pytest.fixture(scope="session")
def cpu(harness_for):
    return harness_for("llvm-cpu")


@pytest.fixture
def night(tmp_path_factory):
    return copy_of_night(tmp_path_factory)


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
