"""The mistakes of real services that the benchmark judges `why` by, with the answers of bench/cases.py."""

import concurrent.futures

import pytest

import verdicts
from cases import SERVICES
from harness import HEAPWHY, MAJORS, Runtime
from measure import Setting

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outcomes(heapwhy, shared_path):
    # With a profile the JIT may inline a step into its loop, and the stack then names the loop.
    env = {**heapwhy.env, "DOTNET_TieredPGO": "0"}
    setting = Setting(HEAPWHY, Runtime.get(max(MAJORS)).root, shared_path, env, rounds=1)
    with concurrent.futures.ThreadPoolExecutor(verdicts.SIDE_BY_SIDE) as pool:
        yield {case.name: pool.submit(verdicts.try_case, setting, case) for case in SERVICES}


@pytest.mark.parametrize("name", [case.name for case in SERVICES])
def test_the_first_finding_is_right_and_the_only_leak(outcomes, name):
    outcome = outcomes[name].result()
    assert outcome.fault is None, outcome.row()
    assert len(outcome.of_class("leak")) <= 1, outcome.row()
