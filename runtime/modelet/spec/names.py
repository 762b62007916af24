"""The kinds of name and path that several parts of the resource hold."""

import re
from typing import Annotated

from pydantic import Field

from modelet.paths import LEAVES_FOLDER, NOT_UTF8, leaves_folder
from modelet.spec.base import cel, requiring

_INSIDE_FOLDER = "must be a path inside the model's folder, with no leading '/' and no '..'"
DEFAULT_SIGNATURE = "serving_default"
NOT_IN_MODEL_NAME = re.compile(f"[/:]|{NOT_UTF8.pattern}")

Name = Annotated[str, Field(min_length=1, max_length=512)]
RelativePath = Annotated[Name, requiring(lambda path: not leaves_folder(path), _INSIDE_FOLDER)]
INSIDE_FOLDER_RULE = cel((f"!self.matches('{LEAVES_FOLDER}')", _INSIDE_FOLDER))
