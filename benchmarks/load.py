"""Closed-loop load: wrk for HTTP, and h2load for gRPC."""

import json
import math
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.errors import VoidRun
from benchmarks.wire import TIMEOUT_SECONDS

_SCRIPT = Path(__file__).with_name("post.lua")
_GRPC_CONNECTIONS = 4


@dataclass(frozen=True)
class WrkReport:
    replies: int
    seconds: float
    median_ms: float
    reply_times: list[float]

    def rate(self, connections: int) -> float:
        if self.reply_times:
            return reply_rate(self.reply_times, burst=connections)
        if not self.replies:
            raise VoidRun("No request was answered under load.")
        return self.replies / self.seconds


def reply_rate(times: Sequence[float], *, burst: int) -> float:
    """Replies a second, from the first `burst` of them to the last.

    Replies over duration would drop the batch that is running when the time is up, and would
    charge for the wait before the first.
    """
    if len(times) <= burst:
        raise VoidRun(f"Only {len(times)} requests were answered. Take longer samples.")
    burst = min(burst, len(times) - burst)
    return (len(times) - burst) / (fmean(times[-burst:]) - fmean(times[:burst]))


def wrk(
    url: str,
    headers: Mapping[str, str],
    body: Path,
    *,
    connections: int,
    seconds: float,
    timed: bool,
    then: Sequence[str] = (),
) -> WrkReport:
    """Each caller sends the `predictions` that it gets on to the next of the paths in `then`."""
    command: list[str | Path] = [
        *("wrk", "--threads=1", f"--connections={connections}", f"--script={_SCRIPT}"),
        *(f"--duration={math.ceil(seconds) + 1}s", f"--timeout={TIMEOUT_SECONDS}s"),
        *(f"--header={name}: {value}" for name, value in headers.items()),
        *(url, "--", body, "timed" if timed else "counted", *then),
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout
        # --duration takes only whole seconds, so the run is ended as Ctrl-C would end it.
        first_line = process.stdout.readline()
        time.sleep(seconds)
        process.send_signal(signal.SIGINT)
        return parse_wrk(first_line + process.stdout.read())


def parse_wrk(output: str) -> WrkReport:
    line = re.search(r"^\{.*\}$", output, re.MULTILINE)
    if not line:
        raise VoidRun(f"wrk did not finish:\n{output}")
    report = json.loads(line[0])
    if errors := [f"{count} {kind}" for kind, count in report["errors"].items() if count]:
        raise VoidRun(f"wrk counted errors: {', '.join(errors)}.")
    return WrkReport(
        report["replies"], report["duration_us"] / 1e6, report["median_us"] / 1e3, report["times"]
    )


def h2load(url: str, body: Path, *, streams: int, seconds: float, reply_size: int) -> float:
    """Replies a second."""
    milliseconds = round(seconds * 1000)
    command = [
        *("h2load", f"--duration={milliseconds}ms", f"--data={body}"),
        f"--clients={_GRPC_CONNECTIONS}",
        f"--max-concurrent-streams={streams // _GRPC_CONNECTIONS}",
        *("--header=content-type: application/grpc", "--header=te: trailers"),
        url,
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, timeout=seconds + TIMEOUT_SECONDS
    )
    replies = parse_h2load(done.stdout + done.stderr, streams=streams, reply_size=reply_size)
    return replies / milliseconds * 1000


def parse_h2load(output: str, *, streams: int, reply_size: int) -> int:
    """How many calls succeeded."""
    counts = re.search(r"(\d+) succeeded, (\d+) failed, (\d+) errored, (\d+) timeout", output)
    traffic = re.search(r"\((\d+)\) data", output)
    if not counts or not traffic:
        raise VoidRun(f"h2load did not finish:\n{output}")
    replies, *failures = map(int, counts.groups())
    if any(failures) or not replies:
        raise VoidRun(f"h2load counted {counts[0]}.")
    # h2load does not read grpc-status, but a failed call has no message. Each stream may have had
    # one more message, without its trailers, when the time was up.
    if not replies * reply_size <= int(traffic[1]) <= (replies + streams) * reply_size:
        raise VoidRun(
            f"{replies} gRPC replies held {traffic[1]} bytes, but a right one has {reply_size}."
        )
    return replies
