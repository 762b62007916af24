"""What a URI turned out to hold: one model, its numbered versions, or a folder of models."""

from dataclasses import dataclass
from pathlib import Path

from modelet.errors import InvalidSpec, listed
from modelet.spec.model import Model
from modelet.spec.versions import Versions
from modelet.storage.files import reading, shown_uri, verify_digest
from modelet.storage.layout import holds_a_model, model_folders, version_folders

_FOR_ONE_MODEL = ("name", "orderedInputNodes", "orderedOutputNodes", "signatures")


@dataclass(frozen=True)
class ModelSource:
    """Where one model's versions are, and how to serve them."""

    name: str
    spec: Model
    root: Path
    versioned: bool
    """Whether `root` holds numbered versions. If not, it is version 1."""
    labels_may_wait: bool = False
    """Whether a label may name a version that is not there yet."""

    @property
    def policy(self) -> Versions:
        return self.spec.versions or Versions()

    def loads_like(self, other: "ModelSource") -> bool:
        """Whether a version that was loaded from one also serves for the other."""
        if self is other:
            return True
        ours, theirs = (each.spec.model_dump(exclude={"versions"}) for each in (self, other))
        return self.root == other.root and ours == theirs


def discover(default_name: str, spec: Model, root: Path) -> list[ModelSource]:
    """`root` is where `locate` left the files of `spec.uri`."""
    name, uri = spec.name or default_name, shown_uri(spec)
    with reading(uri):
        flat = (
            not root.is_dir()
            or holds_a_model(root)
            or bool(spec.file and (root / spec.file).exists())
        )
        members = [] if flat else model_folders(root)
        versioned = not flat and not members and bool(version_folders(root))
        if spec.digest and (versioned or members):
            verify_digest(root, spec)
    if members:
        if single := [field for field in _FOR_ONE_MODEL if spec.as_written().get(field)]:
            raise InvalidSpec(
                f"{uri} is a folder of models ({listed(each.name for each in members)}), which are "
                f"named after their folders, so {listed(single)} cannot apply. Point the URI at "
                "one model, or list them in spec.models."
            )
        # The format has picked the image, and the TensorFlow one runs both.
        shared = spec.model_copy(update={"format": None})
        return [ModelSource(each.name, shared, each, versioned=True) for each in members]
    if not versioned and spec.versions and root.exists():
        raise InvalidSpec(
            f"{uri} holds no numbered folders, so versions has no effect. Put the model in "
            "a folder such as 1/, or remove versions."
        )
    return [ModelSource(name, spec, root, versioned)]
