import sys

from benchmarks import isolation
from benchmarks.errors import SetupError, VoidRun
from benchmarks.options import Options, parse
from benchmarks.samples import Run


def main(options: Options) -> None:
    isolation.turn_telemetry_off()
    from benchmarks import run  # Only now, as it imports onnxruntime.

    if options.report:
        if not options.report.is_file():
            raise SetupError(f"There are no samples at {options.report}.")
        run.report(Run.load(options.report), extra_chart=options.chart)
    elif isolation.is_inside():
        isolation.settle_inside()
        run.report(run.measure(options), extra_chart=options.chart)
    else:
        isolation.check_machine()
        isolation.take_lock()
        run.set_up(options)
        isolation.restart_inside()


if __name__ == "__main__":
    try:
        main(parse())
    except SetupError as error:
        sys.exit(str(error))
    except VoidRun as error:
        sys.exit(f"\nTHE RUN IS VOID, and nothing was saved.\n{error}")
    except KeyboardInterrupt:
        sys.exit(130)
