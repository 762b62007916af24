"""Reads what a pickle, a joblib file or a skops file says of itself, without unpickling it."""

import bz2
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from modelet.formats.sniffing import zip_names

_CHUNK = 2**20
_OVERLAP = 256
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
# By how a file starts, the ways in which joblib compresses.
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x78": zlib.decompressobj,
    b"\x1f\x8b": lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ": lzma.LZMADecompressor,
    b"\x5d\x00": lzma.LZMADecompressor,
}
_LZ4_START = b"\x04\x22\x4d\x18"
_PICKLE_START = re.compile(rb"\x80[\x02-\x05]|ccopy_reg\n")
_OF_PYTORCH = re.compile(
    rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46|\x80.(\x95.{8})?(c|\x8c.)torch[.\n\x94]", re.S
)

_RELEASE = rb"(\d+\.\d+(?:\.\d+)?(?:rc\d+|\.post\d+|\.dev\d+)?)"
# A key, the opcodes that may lie between it and its value, and the value. Then as skops has them.
_OF_SCIKIT_LEARN = (
    rb"_sklearn_version(?:\x94|q.|r....|\np\d+\n)?(?:\x95.{8})?(?:\x8c.|X.\0\0\0|V)" + _RELEASE,
    rb'_sklearn_version": \{[^{}]{0,160}?"content": "\\"' + _RELEASE,
)
# In the UBJSON of a booster's state.
_OF_XGBOOST = (rb"\x07version\[#L\0{7}\x03i(.)i(.)i(.)",)


def is_pickle(file: Path) -> bool:
    """One of PyTorch's does not count, as no backend runs it."""
    with suppress(*_DAMAGE):
        start = next(_unpacked(file), b"")[:4096]
        is_one = bool(_PICKLE_START.match(start)) and not _OF_PYTORCH.match(start)
        return is_one or start.startswith(_LZ4_START)
    return False


def is_skops(file: Path) -> bool:
    return "schema.json" in zip_names(file)


def recorded_versions(file: Path) -> dict[str, str]:
    """By module, the releases that wrote it. LightGBM and CatBoost record none."""
    wanted = {"sklearn": _OF_SCIKIT_LEARN, "xgboost": _OF_XGBOOST}
    versions: dict[str, str] = {}
    window = b""
    with suppress(*_DAMAGE):  # Loading says what is wrong with it.
        for chunk in _members(file) if is_skops(file) else _unpacked(file):
            window = window[-_OVERLAP:] + chunk
            for module, patterns in wanted.items():
                for found in filter(None, (re.search(each, window, re.S) for each in patterns)):
                    parts = found.groups()
                    numbers = ".".join(str(part[0]) for part in parts)
                    release = parts[0].decode() if len(parts) == 1 else numbers
                    # The end of a chunk may have cut it short.
                    if release.startswith(versions.get(module, "")):
                        versions[module] = release
    return versions


def names_catboost(file: Path) -> bool:
    with suppress(*_DAMAGE):
        return any(b"catboost.core" in chunk for chunk in _unpacked(file))
    return False


def _unpacked(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        chunk = stream.read(_CHUNK)
        make = next((it for start, it in _DECOMPRESSORS.items() if chunk.startswith(start)), None)
        if not make:
            while chunk:
                yield chunk
                chunk = stream.read(_CHUNK)
            return
        decompressor = make()
        while not decompressor.eof:
            if content := decompressor.decompress(chunk, _CHUNK):
                yield content
                chunk = getattr(decompressor, "unconsumed_tail", b"")  # The others keep theirs.
            elif not (chunk := stream.read(_CHUNK)):
                return


def _members(file: Path) -> Iterator[bytes]:
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            if not name.endswith(".npy"):
                with archive.open(name) as stream:
                    yield from iter(lambda: stream.read(_CHUNK), b"")
