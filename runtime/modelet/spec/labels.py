"""Labels for what the operator makes. One that a child refused would stop all writes to it."""

import re
from typing import Annotated

from pydantic import Field

from modelet.spec.base import cel, requiring
from modelet.spec.group import GROUP

_NAME = "[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = f"^({_DNS_LABEL}([.]{_DNS_LABEL})*/)?{_NAME}$"
_MAX_KEY = 253
_KEY_FORM = (
    "each key must be up to 63 letters, digits and inner '-', '_' or '.', after an optional DNS "
    "name and '/'"
)
_TAKEN = [
    "app.kubernetes.io/managed-by",
    "endpointslice.kubernetes.io/managed-by",
    "kubernetes.io/service-name",
    "pod-template-hash",
]
_RESERVED = f"keys that start with {GROUP}/ are reserved, and so are {', '.join(_TAKEN)}"

Labels = Annotated[
    dict[str, Annotated[str, Field(max_length=63, pattern=f"^({_NAME})?$")]],
    Field(
        max_length=64,
        json_schema_extra=cel(
            (f"self.all(k, size(k) <= {_MAX_KEY} && k.matches('{_KEY}'))", _KEY_FORM),
            (f"self.all(k, !k.startsWith('{GROUP}/') && !(k in {_TAKEN}))", _RESERVED),
        ),
    ),
    requiring(
        lambda keys: all(len(key) <= _MAX_KEY and re.fullmatch(_KEY, key) for key in keys),
        _KEY_FORM,
    ),
    requiring(
        lambda keys: not any(key.startswith(f"{GROUP}/") or key in _TAKEN for key in keys),
        _RESERVED,
    ),
]
