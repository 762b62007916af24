"""Every failure that Modelet explains to a user. Messages name the cause and the remedy."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_LONGEST_NAME = 120
_MAX_LOSSES = 5

UNEXPECTED = "The server failed unexpectedly. Its log has the details."


class ModeletError(Exception):
    """The message is complete and safe to show, so no traceback goes with it."""


class StartupError(ModeletError):
    """The server cannot start. `reason` reaches the resource's status, where alerts match on it."""

    reason = "StartupFailed"


class InvalidSpec(StartupError):
    reason = "InvalidSpec"


class ModelNotFound(StartupError):
    reason = "ModelNotFound"


class VersionNotFound(ModelNotFound):
    """One that was asked for by number or label."""


class FetchFailed(StartupError):
    reason = "FetchFailed"


class AccessDenied(FetchFailed):
    """A store refused the credentials, or wants some."""

    reason = "AccessDenied"


class StoreUnreachable(FetchFailed):
    reason = "StoreUnreachable"


class PackagesNotInstalled(StartupError):
    reason = "PackagesNotInstalled"


class DigestMismatch(StartupError):
    reason = "DigestMismatch"


class ModelLoadFailed(StartupError):
    reason = "ModelLoadFailed"


class InvalidSignature(StartupError):
    """The ordered nodes or a signature do not fit the model."""

    reason = "InvalidSignature"


class CheckFailed(StartupError):
    reason = "CheckFailed"


class ReplayFailed(StartupError):
    """Too few of the recorded requests got the same answer."""

    reason = "ReplayFailed"


class RecordsUnreadable(StoreUnreachable):
    """Like any outage, it says nothing about the version that was to be replayed."""

    reason = "RecordsUnreadable"


class ContractBroken(StartupError):
    reason = "ContractBroken"


class PinLost(StartupError):
    """The bytes that the revision's first pod got can no longer be had."""

    reason = "PinLost"


class SecretInvalid(StartupError):
    """The tokens or the certificate are missing, or cannot be used."""

    reason = "SecretInvalid"


class GpuUnavailable(StartupError):
    reason = "GpuUnavailable"


class GpuUnused(GpuUnavailable):
    """The GPU works, but would do none of a model's work."""


class RequestError(ModeletError):
    """One request failed. Each protocol maps the subclasses to its own codes."""


class InvalidRequest(RequestError):
    pass


class BadRow(InvalidRequest):
    """A row of a table, counted from 0. `column` is a name, a position, or None for all of it."""

    def __init__(self, row: int, column: str | int | None, problem: str) -> None:
        """`problem` is the rest of a sentence about that cell or row."""
        name = quoted(column) if isinstance(column, str) else column
        super().__init__(f"{'' if name is None else f'Column {name} of '}rows[{row}] {problem}")
        self.row, self.column, self.problem = row, column, problem


class NotFound(RequestError):
    pass


class UnknownSignature(InvalidRequest):
    pass


class Unsupported(RequestError):
    """The request is well formed, but this route cannot carry it."""


class TooLarge(RequestError):
    pass


class HeadersTooLarge(TooLarge):
    pass


class TooSlow(RequestError):
    pass


class Unauthenticated(RequestError):
    pass


class QueueFull(RequestError):
    pass


class QueueTimeout(RequestError):
    """The deadline passed before the model saw the request."""


class RunTimeout(RequestError):
    """The deadline passed while the model ran."""


class InferenceFailed(RequestError):
    """The model failed, and not because of what the caller sent."""


class WorkerUnavailable(RequestError):
    """No worker process can be had for the model."""


class WorkerCrashed(RequestError):
    """The request ended the worker process that ran it."""

    def __init__(
        self,
        message: str,
        *,
        cause: str = "",
        restart_seconds: float = 0,
        would_repeat: bool = False,
    ) -> None:
        """`cause` follows the words 'the worker process'."""
        super().__init__(message)
        self.cause = cause
        self.restart_seconds, self.would_repeat = restart_seconds, would_repeat


class WorkerLost(RequestError):
    """A call's worker process ended, as the message says, so the call may go again."""

    restart_seconds = 0.0

    def __init__(
        self,
        message: str,
        *,
        ran_for: float | None = None,
        is_culprit: bool = False,
        is_fault: bool = False,
    ) -> None:
        """`ran_for` is None if it had not started. A fault owes nothing to memory or to time."""
        super().__init__(message)
        self.ran_for, self.is_culprit, self.is_fault = ran_for, is_culprit, is_fault

    def as_final(self, losses: int) -> WorkerCrashed | None:
        """The answer to a request that must not go again, which this has befallen so often."""
        if not self.is_culprit and losses < _MAX_LOSSES:
            return None
        summary = (
            f"This request ended its worker process, which {self}. Check its inputs."
            if self.is_culprit
            else f"This request lost its worker process {losses} times, and the last one {self}."
        )
        return WorkerCrashed(
            f"{summary} The server's log has the details.",
            cause=str(self),
            restart_seconds=self.restart_seconds,
            would_repeat=self.is_culprit and self.is_fault,
        )


class CallFailed(Exception):
    """From `call`. Unless it is caught, the request fails with the called model's status."""

    def __init__(self, error: RequestError) -> None:
        super().__init__(error)
        self.error = error


class GivenUp(BaseException):
    """From `call`, once nobody waits for the request. `except Exception` must not try again."""


@contextmanager
def prefixed(prefix: str, kind: type[ModeletError], *others: type[Exception]) -> Iterator[None]:
    """Puts where it arose before the message of an error of that kind. `others` become one too."""
    try:
        yield
    except (kind, *others) as error:
        raise kind(f"{prefix}{error}") from error


def listed(names: Iterable[str], *, limit: int = 20) -> str:
    """Quote names for a message, which stays short however many there are."""
    names = list(names)
    shown = ", ".join(quoted(name) for name in names[:limit]) or "none"
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def quoted(name: str) -> str:
    return repr(name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}...")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known name is close."""
    close = get_close_matches(name[:200], list(known), n=1, cutoff=0.7)
    return f" Did you mean {quoted(close[0])}?" if close else ""
