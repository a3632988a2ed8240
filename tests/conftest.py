import pytest
from hypothesis import HealthCheck, settings

from lpfuzz.fuzzer.compilers.iree import IreeCompiler
from lpfuzz.fuzzer.lane import Lane
from lpfuzz.fuzzer.limits import Limits
from lpfuzz.generators.targets import TARGETS

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def harness_for():
    def make(target, strict=False, device="auto"):
        return Lane.set_up(IreeCompiler.installed(), TARGETS[target], device, strict, Limits()).harness

    return make


@pytest.fixture(scope="session")
def cpu(harness_for):
    return harness_for("llvm-cpu")
