"""Runs one target under libFuzzer."""

import multiprocessing
import operator
import sys
import zlib
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from random import Random

import atheris
import numpy as np

# Their branches depend on timing or on no request, and would only mislead the search.
_OTHERS = ("backends", "storage", "spec", "loading", "serving.scheduling", "workers")

with (
    redirect_stderr(StringIO()),  # It names each module.
    atheris.instrument_imports(include=["modelet"], exclude=[f"modelet.{n}" for n in _OTHERS]),
):
    from modelet.limits import LIMITS
    from modelet.spec.limits import Limits
    from tests.fuzz.served import Served
    from tests.fuzz.targets import TARGETS

_HANG_SECONDS = 20
_LONGEST_INPUT = 2**14
# The deepest JSON that a user can allow, and so little room that a large allocation is a fault.
_LIMITS = {"maxJsonDepth": 512, "maxBodyMiB": 1, "maxQueueMiB": 16}
_MOST_MIB = 512
_COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge


def fuzz(name, folder, findings, *, seconds, runs, seed):
    """Whether it found nothing. libFuzzer ends its process, so each run gets one."""
    flags = {
        "max_total_time": 0 if runs else seconds,
        "runs": runs or -1,
        "seed": seed,
        "timeout": _HANG_SECONDS,
        "rss_limit_mb": _MOST_MIB,
        "max_len": _LONGEST_INPUT,
        "artifact_prefix": findings / f"{name}-",
        "dict": _write_words(TARGETS[name].words, folder / "words"),
        "verbosity": 0,
        "print_funcs": 0,
        "print_final_stats": 1,
    }
    corpus = _write_seeds(TARGETS[name], folder / "corpus")
    arguments = [*(f"-{flag}={value}" for flag, value in flags.items()), str(corpus)]
    return _in_a_process(name, folder, findings, arguments)


def replay(name, folder, findings, finding):
    return _in_a_process(name, folder, findings, [str(finding)])


def _in_a_process(*arguments):
    # A fork spares each target the seconds that instrumenting takes.
    process = multiprocessing.get_context("fork").Process(target=_run, args=arguments)
    process.start()
    process.join()
    return process.exitcode == 0


def _compare(traced, left, right, kind, *place):
    """atheris never frees a comparison's result, and one of arrays is an array."""
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return _COMPARISONS[kind](left, right)
    return traced(left, right, kind, *place)


def _run(name, folder, findings, arguments):
    LIMITS.follow(Limits.parse(_LIMITS))
    target, served = TARGETS[name], Served(folder / "models")
    routes = target.routes

    def check(data):
        if type(atheris._trace_cmp) is not partial:  # Fuzzing begins by replacing it.
            atheris._trace_cmp = partial(_compare, atheris._trace_cmp)
        if not data:
            return
        route = routes[data[0] % len(routes)]
        try:
            target.check(served, route, data[1:])
        except Exception as error:
            # libFuzzer keeps the input of a hang or a crash, but sees no exception leave a fork.
            kept = findings / f"{name}-{zlib.crc32(data):08x}"
            kept.write_bytes(data)
            print(f"{type(error).__name__} on {route}: {data[1:2000]}", file=sys.stderr)
            print(f"Again: python -m tests.fuzz {name} --replay {kept}", file=sys.stderr)
            raise

    def mutate(data, longest, seed):
        random = Random(seed)
        if data and target.reshape and random.random() < 0.7:
            body = target.reshape(random, routes[data[0] % len(routes)], data[1:])
            if body and len(body) < longest:
                return data[:1] + body
        return atheris.Mutate(data, longest)

    atheris.Setup([sys.argv[0], *arguments], check, custom_mutator=mutate)
    atheris.Fuzz()


def _write_seeds(target, folder):
    folder.mkdir()
    for index, (route, body) in enumerate(target.seeds):
        (folder / str(index)).write_bytes(bytes([target.routes.index(route)]) + body)
    return folder


def _write_words(words, path):
    spelled = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
    path.write_text("# libFuzzer refuses an empty file.\n" + "".join(f'"{w}"\n' for w in spelled))
    return path
