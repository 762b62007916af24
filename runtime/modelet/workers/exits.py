"""Why a worker process ended."""

import re
import signal
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

Reason = Literal["crashed", "timeout", "out_of_memory", "killed"]

# The status of a worker that ends itself. sysexits.h calls it EX_IOERR.
DEVICE_LOST_STATUS = 74


@dataclass(frozen=True)
class Exit:
    reason: Reason
    description: str
    """Follows the words 'the worker process'."""
    has_culprit: bool = True
    """Whether one of the calls that were running brought it on, and it is not known which."""


OUT_OF_MEMORY = Exit("out_of_memory", "ran out of memory")
TIMED_OUT = Exit("timeout", "was killed, as a run did not stop at its deadline", has_culprit=False)
STALLED = Exit("timeout", "was killed, as it held Python's GIL while other requests waited")
GARBLED = Exit("crashed", "was killed, as it broke its connection to the server")
STOPPED = Exit("killed", "was stopped", has_culprit=False)


class Restarts:
    def __init__(self) -> None:
        self.counts: dict[Reason, int] = dict.fromkeys(get_args(Reason), 0)
        self.last: tuple[datetime, Exit] | None = None

    def note(self, why: Exit) -> None:
        self.counts[why.reason] += 1
        self.last = (datetime.now(UTC), why)


def exit_of(status: int, *, oom_kills_before: int) -> Exit:
    """`status` is as `subprocess` gives it."""
    if status == DEVICE_LOST_STATUS:
        return Exit("crashed", "lost its GPU to a CUDA error")
    if status >= 0:
        return Exit("crashed", f"exited with status {status}")
    if status == -signal.SIGKILL and oom_kills() > oom_kills_before:
        return OUT_OF_MEMORY
    cause = f"signal {-status} ({signal.strsignal(-status)})"
    if -status in (signal.SIGKILL, signal.SIGTERM):
        return Exit("killed", f"was ended from outside by {cause}", has_culprit=False)
    return Exit("crashed", f"crashed with {cause}")


def oom_kills() -> int:
    """How many processes the kernel has killed for memory, under any cgroup's limit or none."""
    try:
        found = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0
