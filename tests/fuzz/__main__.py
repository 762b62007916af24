"""Fuzzes the parsers. A fault is a 500, a crash, a hang, or two ways of reading that disagree."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.support.paths import CACHE

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Threads would not survive the fork.


def main():
    from tests.fuzz import engine, openapi

    names = [*engine.TARGETS, "openapi"]
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(names))
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    parser.add_argument(
        "--runs", type=int, default=0, help="a number of inputs, in place of a time"
    )
    parser.add_argument("--seed", type=int, default=0, help="0 picks one")
    parser.add_argument(
        "--findings", type=Path, default=CACHE / "fuzz", help="where inputs are kept"
    )
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one kept input again")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(names):
        parser.error(f"there is no target {', '.join(unknown)}. There are {', '.join(names)}")
    if options.replay and (len(options.targets) != 1 or "openapi" in options.targets):
        parser.error("--replay needs the TARGET that the file's name starts with")
    options.findings.mkdir(parents=True, exist_ok=True)

    def passes(name, folder):
        print(f"Fuzzing {name}", file=sys.stderr, flush=True)
        effort = {"seconds": options.seconds, "seed": options.seed}
        if name == "openapi":
            return openapi.fuzz(folder, examples=options.runs, **effort)
        if options.replay:
            return engine.replay(name, folder, options.findings, options.replay)
        return engine.fuzz(name, folder, options.findings, runs=options.runs, **effort)

    failed = []
    for name in options.targets or names:
        with tempfile.TemporaryDirectory() as folder:
            if not passes(name, Path(folder)):
                failed.append(name)
    if failed:
        sys.exit(f"Faults were found by {', '.join(failed)}.")


main()
