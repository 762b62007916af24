"""`spec.runtime.packages`: wheels for the worker processes."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from modelet.spec.base import requiring

_NAME = "[A-Za-z0-9][-A-Za-z0-9._]*"
_BOUND = "(===?|~=|!=|<=?|>=?) *[A-Za-z0-9][-A-Za-z0-9.*+!_]*"
# No URL, path, marker or option: it goes on uv's command line, and a URL could hold a password.
_REQUIREMENT = rf"^{_NAME}(\[{_NAME}(, *{_NAME})*\])? *({_BOUND}( *, *{_BOUND})*)?$"
_FORM = (
    "must be a package's name, with extras and versions if you like, such as scikit-learn==1.7.2. "
    "For a wheel at a URL or in a folder, name that place in UV_FIND_LINKS"
)
_INDEX_VARIABLE = re.compile("(UV|PIP)_.*(INDEX|FIND_LINKS)")

Requirement = Annotated[
    str,
    Field(max_length=256, json_schema_extra={"pattern": _REQUIREMENT}),
    requiring(re.compile(_REQUIREMENT).fullmatch, _FORM),
]


def name_in(requirement: str) -> str:
    """As an index spells it."""
    return re.sub("[-_.]+", "-", re.split("[^-A-Za-z0-9._]", requirement)[0]).lower()


def with_packages(packages: Iterable[str], added: Iterable[str]) -> list[str]:
    """One that is added takes the place of those with its name."""
    added = list(added)
    names = set(map(name_in, added))
    return [*(each for each in packages if name_in(each) not in names), *added]


def is_index_variable(name: str) -> bool:
    """Whether it names a package index or logs in to one. Only the installer is given these."""
    return bool(_INDEX_VARIABLE.match(name))
