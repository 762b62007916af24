"""An output that appears only once it is whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from modelet.errors import ModeletError


@contextmanager
def whole_file(output: Path, *, source: Path) -> Iterator[BinaryIO]:
    """A hidden file beside `output`, which takes its place unless anything is raised."""
    partial = None
    try:
        real = Path(os.path.realpath(output))
        if real.exists() and not real.is_file():
            raise ModeletError(f"{output} is no regular file. Name one with --output.")
        if real.exists() and real.samefile(source):
            raise ModeletError(f"{output} is the input, which would be lost. Name another file.")
        partial = real.with_name(f".{real.name[:40]}.{secrets.token_hex(4)}.partial")
        file = partial.open("xb")
        try:
            if real.exists():
                shutil.copymode(real, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        finally:
            with suppress(OSError):  # It would fail again on a full disk, and hide the cause.
                file.close()
        partial.replace(real)
    except OSError as error:
        raise ModeletError(f"Cannot write {output}: {error.strerror or error}.") from error
    finally:
        if partial:
            with suppress(OSError):
                partial.unlink()
