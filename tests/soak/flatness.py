"""Whether the memory, threads and descriptors of the server and its workers stay flat.

The first fifth of a run is warm-up. The median of the second fifth is compared with that of the
last, as a swap, a restart or a large request moves any one sample.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.machine import process_tree

ALLOWED_GROWTH = {"Anonymous MiB": 10, "Threads": 2, "Descriptors": 4}
FEWEST_SAMPLES = 25


@dataclass(frozen=True)
class Trend:
    name: str
    early: float
    late: float
    peak: float

    @property
    def allowed(self):
        return ALLOWED_GROWTH[self.name]

    @property
    def is_flat(self):
        return self.late - self.early <= self.allowed


def sample(server_pid):
    total = Counter()
    for pid in process_tree(server_pid):
        with suppress(FileNotFoundError, ProcessLookupError):  # It has ended.
            total.update(_sample_of(pid))
    return total


def _sample_of(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    if "RssAnon" not in status:  # It is ending.
        return {}
    return {
        # Not all that is resident: the kernel may drop pages of files, which would hide a leak.
        "Anonymous MiB": int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024,
        "Threads": int(re.search(r"Threads:\s+(\d+)", status)[1]),
        "Descriptors": len(list(Path(f"/proc/{pid}/fd").iterdir())),
    }


def trends(samples):
    """Of samples that are evenly spaced. There are none if the samples are too few to tell."""
    if len(samples) < FEWEST_SAMPLES:
        return []
    fifth = len(samples) // 5
    series = {name: [each[name] for each in samples] for name in ALLOWED_GROWTH}
    return [
        Trend(name, median(values[fifth : 2 * fifth]), median(values[-fifth:]), max(values))
        for name, values in series.items()
    ]
