"""The lines of a text file."""

import codecs
from collections.abc import Iterator
from io import BufferedReader, TextIOWrapper
from itertools import count

from modelet.errors import InvalidRequest
from modelet.paths import NOT_UTF8


def read_lines(file: BufferedReader, longest: int) -> Iterator[str]:
    """With their ends. The text is UTF-8, or UTF-16 with a byte-order mark."""
    is_utf16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A strict decoder would fail on a block that it reads ahead, and not on the line itself.
    text = TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", "surrogateescape", "")
    for number in count(1):
        try:
            line = text.readline(longest + 1)
        except UnicodeError:
            raise _not_text(number) from None
        if not line:
            text.detach()  # Or it would close the file.
            return
        if (not line.isascii() and NOT_UTF8.search(line)) or (number == 1 and "\0" in line):
            raise _not_text(number)
        if len(line) > longest:
            raise too_long(number, longest)
        yield line


def too_long(line: int, longest: int) -> InvalidRequest:
    return InvalidRequest(f"Line {line} starts a row of over {longest:,} characters. Shorten it.")


def _not_text(line: int) -> InvalidRequest:
    return InvalidRequest(
        f"Line {line} is not UTF-8 text. Save the file as UTF-8, which a spreadsheet calls "
        "'CSV UTF-8'."
    )
