"""Reads the text files that come with a model, as people save them. `name` is for messages."""

from pathlib import Path

from modelet.errors import InvalidSignature


def read_text(file: Path, name: str) -> str:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidSignature(f"cannot read {name!r}: {error.strerror}.") from error
    except UnicodeError as error:
        raise _not_text(name) from error
    if "\0" in text:
        raise _not_text(name)
    if text.startswith("version https://git-lfs"):
        raise InvalidSignature(f"{name!r} is a Git LFS pointer. Run `git lfs pull`.")
    return text


def split_labels(text: str, name: str) -> tuple[str, ...]:
    """One a line. A blank line among them may or may not stand for a class."""
    labels = tuple(line.strip() for line in text.rstrip().split("\n"))
    if "" in labels:
        raise InvalidSignature(
            f"line {labels.index('') + 1} of {name!r} is empty. Each line must hold one label: "
            "remove it, or name the class that it stands for."
        )
    return labels


def _not_text(name: str) -> InvalidSignature:
    return InvalidSignature(f"{name!r} is not UTF-8 text. Save the file as UTF-8.")
