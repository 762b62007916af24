"""Each condition's status, reason and message. Pure."""

from typing import NamedTuple


class ConditionValue(NamedTuple):
    status: bool
    reason: str
    message: str
