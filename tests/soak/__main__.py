"""`python -m tests.soak`. It reads /proc, so it needs Linux."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests import soak
from tests.soak import flatness, report
from tests.soak.run import LOG, soaking
from tests.soak.tally import Tally

_SWAP_PAUSE = 2
_TROUBLE_REST = 10
_SAMPLE_SECONDS = 1


def main():
    options = _options()
    folder, tally = Path(tempfile.mkdtemp(prefix="modelet-soak-")), Tally()
    print(f"The server's log is {folder / LOG}. It is kept if the run fails.", flush=True)

    started = time.monotonic()
    pace = {"swap_pause": _SWAP_PAUSE, "trouble_rest": None if options.calm else _TROUBLE_REST}
    with soaking(folder, tally, rate=options.rate, **pace) as server:
        samples = list(_watch(server, tally, options.minutes * 60))
    seconds, cpu = time.monotonic() - started, os.times()

    trends = flatness.trends(samples)
    print(f"\n{report.table(tally, trends)}\n")
    print(
        f"In {seconds / 60:.1f} minutes, the server took "
        f"{(cpu.children_user + cpu.children_system) / seconds:.2f} of a core "
        f"and the load {(cpu.user + cpu.system) / seconds:.2f}."
    )
    if problems := report.problems(tally, trends):
        sys.exit("\n".join(["Failed.", *problems]))
    shutil.rmtree(folder)
    print("Passed.")


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=soak.__doc__)
    parser.add_argument("--minutes", type=_positive, default=30, help="default: %(default)s")
    parser.add_argument(
        "--rate", type=_positive, default=160, help="most requests a second; default: %(default)s"
    )
    parser.add_argument(
        "--calm",
        action="store_true",
        help="no crashes, hangs or kills, so that a worker lives long enough to show a leak",
    )
    return parser.parse_args()


def _positive(text):
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def _watch(server, tally, seconds):
    """Samples, until the time is up or the server has ended."""
    started, minutes, shown = time.monotonic(), 0, 0
    while (elapsed := time.monotonic() - started) < seconds and server.poll() is None:
        yield (sample := flatness.sample(server.pid))
        for fault in tally.faults[shown:]:
            shown += 1
            print(fault, flush=True)
        if elapsed // 60 > minutes:
            minutes += 1
            figures = ", ".join(f"{name} {value:.0f}" for name, value in sample.items())
            print(f"Minute {minutes}: {figures}, Faults {tally.failed.total()}", flush=True)
        time.sleep(_SAMPLE_SECONDS)


if __name__ == "__main__":
    main()
