"""The kinds of name and path that several parts of the resource hold."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from modelet.spec.base import cel

_INSIDE_FOLDER = "must be a path inside the model's folder, with no leading '/' and no '..'"
_LEAVES_FOLDER = "^/|(^|/)[.][.](/|$)"
# How Python holds the bytes of a path that are not UTF-8.
NOT_UTF8 = re.compile("[\ud800-\udfff]")
NOT_IN_MODEL_NAME = re.compile(f"[/:]|{NOT_UTF8.pattern}")


def leaves_folder(path: str) -> bool:
    return bool(re.search(_LEAVES_FOLDER, path))


def _inside_folder(path: str) -> str:
    if leaves_folder(path):
        raise ValueError(_INSIDE_FOLDER)
    return path


Name = Annotated[str, Field(min_length=1, max_length=512)]
RelativePath = Annotated[Name, AfterValidator(_inside_folder)]
INSIDE_FOLDER_RULE = cel((f"!self.matches('{_LEAVES_FOLDER}')", _INSIDE_FOLDER))
