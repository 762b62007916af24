"""Makes short requests take the paths of long ones."""

import sys
from contextlib import contextmanager
from functools import cache

from modelet import offload


@contextmanager
def in_pieces_of(size):
    usual = offload.PIECE_BYTES, offload.PIECE_VALUES
    _set(size, max(1, size // 8))
    try:
        yield
    finally:
        _set(*usual)


def _set(size, values):
    for name, value in (("PIECE_BYTES", size), ("PIECE_VALUES", values)):
        for module in _modules_with(name, len(sys.modules)):
            setattr(module, name, value)


@cache
def _modules_with(name, modules_so_far):
    ours = (each for key, each in list(sys.modules.items()) if key.startswith("modelet."))
    return [each for each in ours if name in vars(each)]
