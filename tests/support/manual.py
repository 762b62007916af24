"""Reads the manual's pages, and compares what they show with what a server does."""

import re

import pytest

from tests.support.paths import ROOT

MANUAL = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *MANUAL.rglob("*.md"), *ROOT.glob("examples/*/README.md")])

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_NUMBER = re.compile(r"-?\d+\.\d+(?:e-\d+)?")


def code_blocks(markdown):
    """Each as its language and its text."""
    return _FENCE.findall(markdown)


def prose(markdown):
    return _FENCE.sub("", markdown)


def assert_is_as_shown(reply, shown):
    """Up to any "...", and with floats rounded."""
    shown = shown.partition("...")[0]
    assert _NUMBER.sub("", reply).startswith(_NUMBER.sub("", shown))
    for ours, theirs in zip(_NUMBER.findall(reply), _NUMBER.findall(shown), strict=False):
        assert float(ours) == pytest.approx(float(theirs), abs=1e-2)
