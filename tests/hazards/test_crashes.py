import pytest

from tests.support import scenarios
from tests.support.crashes import crash_everywhere

# Each with the number of operations that it has at least, so that a harness gone blind is noticed.
SCENARIOS = {
    scenarios.FirstPut: 60,
    scenarios.SecondPut: 30,
    scenarios.Get: 20,
    scenarios.Relabel: 6,
    scenarios.Migrate: 40,
    scenarios.ToTapeAndBack: 60,
    scenarios.Rebuild: 6,
    scenarios.Upload: 60,
    scenarios.Retrieve: 12,
}
STRIDES = {scenarios.FirstPut: 1, scenarios.ToTapeAndBack: 7}


@pytest.mark.parametrize("how", ["die", "fail"])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_the_promises_hold_wherever_a_job_is_cut_short(scenario, how, tmp_path, pytestconfig):
    # To keep the run short, most are not cut at every operation.
    stride = 1 if pytestconfig.getoption("--every-crash") else STRIDES.get(scenario, 3)
    assert crash_everywhere(scenario(), tmp_path, how, stride) >= SCENARIOS[scenario]
