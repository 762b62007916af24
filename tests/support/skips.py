"""`.ci/run` installs every tool, so there a skip is a failure unless it is for outside files."""

import os
from pathlib import Path

import pytest

_OUTSIDE = "It needs a file from outside the repository"


def skip_without(path: Path):
    """Skips a test, or a whole module, that needs other people's files."""
    __tracebackhide__ = True
    if not path.exists():
        pytest.skip(f"{_OUTSIDE}: {path}", allow_module_level=True)


def fail_if_skipped(report):
    if os.environ.get("SKIPS_FAIL") and report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if _OUTSIDE not in reason:
            report.outcome = "failed"
            report.longrepr = f"{reason}\nWith SKIPS_FAIL set, as in CI, no test may skip for this."
    return report
