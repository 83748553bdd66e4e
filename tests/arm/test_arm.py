"""Runs end-to-end tests on emulated Arm machines, and opens what they recorded with this machine's heapwhy."""

import json
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest
from guest import Guest

from harness import Heapwhy

MOST_SECONDS = 3600
pytestmark = pytest.mark.timeout(MOST_SECONDS + 600)


def among(module, *names):
    return [f"tests/e2e/{module}.py::test_{name}" for name in names]


HEAP = among("test_roots", "live_markers", "dead_markers", "exact_paths", "local_of_a_running_thread", "generations")
NATIVE = among(
    "test_native", "malloc_family_exactly", "sampled_calls_with_a_last_reading_as_the_program_exits", "attach"
)
MANAGED = among(
    "test_agent", "a_sampled_leak_has_its_size_and_its_lines", "stacks_have_every_frame_that_the_runtime_reports"
)
LEDGER = among("test_memory", "each_kind_of_memory_goes_to_its_row")
KERNEL = [
    *among("test_memory", "a_container"),
    *among("test_doctor", "a_plain_process_is_examined_and_left_as_it_was"),
    "tests/e2e/test_yama.py",
]
SERVICES = [
    *among("test_watch", "several_targets_by_pid"),
    *among("test_view", "routes_answer_as_their_commands_also_all_at_once"),
    *among("test_large_heaps", "large_buffers_are_all_counted"),
]
OWN = ["tests/e2e/inside_arm.py"]
SNAPSHOT = among("inside_arm", "a_snapshot_has_known_counts")
STACKS = among("inside_arm", "native_frames_between_managed_ones")
APP = among("inside_arm", "all_of_the_memory_of_an_app_is_handed_over")


@dataclass(frozen=True)
class Boot:
    guest: Guest
    major: int
    tests: list
    before: str = "true"


AARCH64, ARMV7 = Guest("aarch64"), Guest("armv7")
BOOTS = {
    "aarch64-net10-own": Boot(AARCH64, 10, OWN),
    "aarch64-net10-e2e": Boot(AARCH64, 10, HEAP + NATIVE + MANAGED + SERVICES),
    "aarch64-net10-kernel": Boot(AARCH64, 10, KERNEL + LEDGER, before="echo 1 >/proc/sys/kernel/yama/ptrace_scope"),
    "aarch64-net8-16k": Boot(
        Guest("aarch64", pages="16k"), 8, HEAP + SNAPSHOT + STACKS + APP + among("test_native", "attach")
    ),
    "aarch64-net6": Boot(AARCH64, 6, HEAP),
    "armv7-net8-own": Boot(ARMV7, 8, OWN),
}


@pytest.mark.parametrize("name", BOOTS)
def test_in_a_guest(name, tmp_path):
    boot, out = BOOTS[name], tmp_path / "out"
    command = f"HEAPWHY_TEST_RUNTIMES={boot.major} pytest -m '' -v --junitxml /out/junit.xml {' '.join(boot.tests)}"
    status = boot.guest.run(f"{boot.before} && {command}", out, MOST_SECONDS)

    heapwhy = Heapwhy(tmp_path)
    handed_over = list(out.glob("*.json"))
    for answers in handed_over:
        for words, theirs in json.loads(answers.read_text()):
            assert heapwhy.json(words[0], answers.stem, *words[1:], cwd=out) == theirs, (answers.stem, words)
    assert status == 0, "a test failed in the guest"
    assert handed_over or not set(OWN + SNAPSHOT + APP) & set(boot.tests)
    reasons = {skip.get("message") for skip in ElementTree.parse(out / "junit.xml").iter("skipped")}
    assert reasons <= {"it is about armv7", "it is about aarch64"}
