"""A recording with ticks and a snapshot, cut at each byte and with each byte flipped, through the commands.

tests/unit/recording_activity_test.c does the same to the readers, and knows what each part must hold.
"""

import json

import pytest

from harness import REPO, assert_clear_failure

WHOLE = (REPO / "tests/fixtures/format-1-activity.heapwhy").read_bytes()


def damaged():
    for at in range(len(WHOLE)):
        yield f"cut at {at}", WHOLE[:at]
        yield f"flipped at {at}", WHOLE[:at] + bytes([WHOLE[at] ^ 0xFF]) + WHOLE[at + 1 :]


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("command", ["heap", "stacks", "timeline", "why"])
def test_another_answer_comes_with_a_warning(heapwhy, command, tmp_path):
    file = tmp_path / "file"
    file.write_bytes(WHOLE)
    right = heapwhy.json(command, file)
    usual = set(right.pop("warnings"))
    for damage, data in damaged():
        file.write_bytes(data)
        result = heapwhy.run(command, file, "--json", status=None)
        assert result.returncode in (0, 1), damage
        if result.returncode:
            assert_clear_failure(result.stderr, ".")
            continue
        answer = json.loads(result.stdout)
        has_warning = bool(set(answer.pop("warnings")) - usual)
        assert answer == right or (has_warning and command != "heap"), damage
