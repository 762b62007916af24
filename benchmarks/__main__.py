from functools import partial

from benchmarks import isolation
from benchmarks.errors import exit_with
from benchmarks.options import parse


def main() -> int:
    options = parse()
    isolation.turn_telemetry_off()
    from benchmarks import run  # Only now, as it imports onnxruntime.

    if not options.report:
        isolation.enter(partial(run.set_up, options))
    return run.report(options.report or run.measure(options), extra_chart=options.chart)


if __name__ == "__main__":
    exit_with(main)
