"""A cause that reaches the status."""

from dataclasses import dataclass

EVICTED = "Evicted"


@dataclass(frozen=True)
class Problem:
    """`reason` is for alerts and `message` for people.

    A fatal problem is a pod that ran and failed, or cannot run. Any other is a wait for something
    that may yet come, such as a node, and a waiting pod is what makes an autoscaler add one.
    One that needs room may end when another pod gives up its node or its share of a quota.
    """

    reason: str
    message: str
    fatal: bool = False
    needs_room: bool = False
    # A crash after which the kubelet starts the container again with no wait.
    restarts: bool = False


def sentence(text: str) -> str:
    """Someone else's message, fit to be followed by ours."""
    text = text.strip()
    return text if text.endswith((".", "?", "!")) else f"{text}."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
