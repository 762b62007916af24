"""A bound on what a request expands to, as a few bytes can ask for something to be repeated."""

from modelet.errors import InvalidRequest

_MAX_BYTES = 256 * 2**20


def check_expansion(size: int, what: str) -> None:
    if size > _MAX_BYTES:
        raise InvalidRequest(
            f"{what}, which takes over {_MAX_BYTES // 2**20} MiB. Send fewer rows at a time."
        )


def check_context(size: int, examples: int) -> None:
    check_expansion(size * examples, f"The context is repeated for {examples} examples")
