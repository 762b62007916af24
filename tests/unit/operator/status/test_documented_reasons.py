import re

from tests.support.paths import ROOT

_REASON = (
    r'(?:reason = |[A-Z]+ = |Problem\(\s*|ConditionValue\(\s*(?:True|False),\s*)"([A-Z][a-z]\w+)"'
)
_REASON += r'|(?:Count\([\w.(), ]+, |reason=)"([A-Z][a-z]\w+)"'

# States of a version, and pull policies.
_NOT_REASONS = {"Loading", "Failed", "Always", "IfNotPresent", "Never"}


def test_the_manual_says_what_to_do_about_every_reason():
    files = [*(ROOT / "operator").rglob("*.py"), ROOT / "runtime/modelet/errors.py"]
    found = (match for file in files for match in re.findall(_REASON, file.read_text()))
    reasons = {"".join(groups) for groups in found} - _NOT_REASONS
    first_cells = re.findall(
        r"^\| (.*?) \|", (ROOT / "docs/reference/status.md").read_text(), re.MULTILINE
    )

    assert {"CheckFailed", "OutOfMemory", "OlderImage", "Yielded", "ScaledDown"} <= reasons
    assert reasons - set(re.findall(r"`(\w+)`", " ".join(first_cells))) == set()
