"""`.ci/run` installs every tool, so there a skip is a failure.

The exceptions are what no install can give: outside files, and the kernel's permission.
"""

import os
from pathlib import Path

import pytest

_OUTSIDE = "It needs a file from outside the repository"
_FORBIDDEN = "This machine does not let it have"


def skip_without(path: Path):
    """Skips a test, or a whole module, that needs other people's files."""
    __tracebackhide__ = True
    if not path.exists():
        pytest.skip(f"{_OUTSIDE}: {path}", allow_module_level=True)


def skip_as_forbidden(what: str):
    __tracebackhide__ = True
    pytest.skip(f"{_FORBIDDEN} {what}")


def fail_if_skipped(report):
    if os.environ.get("SKIPS_FAIL") and report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if _OUTSIDE not in reason and _FORBIDDEN not in reason:
            report.outcome = "failed"
            report.longrepr = f"{reason}\nWith SKIPS_FAIL set, as in CI, no test may skip for this."
    return report
