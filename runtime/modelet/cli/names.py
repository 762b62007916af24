"""The names that a model and its resource get when the user gives none."""

import re
import unicodedata

from modelet.errors import InvalidSpec
from modelet.spec.service import MAX_NAME_LENGTH, SERVICE_NAME, SERVICE_NAME_FORM


def resource_name(wanted: str) -> str:
    """The nearest name that Kubernetes allows a Service."""
    plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
    name = "-".join(re.findall("[a-z0-9]+", plain.lower()))
    return (name if name[:1].isalpha() else f"model-{name}")[:MAX_NAME_LENGTH].rstrip("-")


def require_resource_name(name: str) -> str:
    if not re.fullmatch(SERVICE_NAME, name) or len(name) > MAX_NAME_LENGTH:
        raise InvalidSpec(
            f"--name must {SERVICE_NAME_FORM}, and be at most {MAX_NAME_LENGTH} characters. "
            f"Try {resource_name(name)}."
        )
    return name
