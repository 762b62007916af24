"""A bound on what a request expands to, as a few bytes can ask for something to be repeated."""

from modelet.errors import InvalidRequest
from modelet.limits import LIMITS


def check_expansion(size: int, what: str) -> None:
    if size > LIMITS.body_bytes:
        raise InvalidRequest(
            f"{what}, which takes over {LIMITS.body_text}. Send fewer rows at a time."
        )


def check_context(size: int, examples: int) -> None:
    check_expansion(size * examples, f"The context is repeated for {examples} examples")
