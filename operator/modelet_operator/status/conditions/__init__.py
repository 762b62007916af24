"""Whether each condition holds, and why. Pure."""

from typing import NamedTuple


class Verdict(NamedTuple):
    holds: bool
    reason: str
    message: str
