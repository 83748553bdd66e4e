"""What the tests of `why` share."""

import json


def sole_finding(answer):
    findings = findings_of(answer)
    assert len(findings) == 1, json.dumps(answer)
    return findings[0]


def findings_of(answer):
    """Without those about the GC's share of the time, which depends on how busy the machine is."""
    return [finding for finding in answer["findings"] if finding["kind"] not in ("gc-time", "large-churn")]
