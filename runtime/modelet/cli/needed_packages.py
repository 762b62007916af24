"""The entries of `spec.runtime.packages` that a bare model's files call for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from modelet.errors import StartupError
from modelet.formats import may_be_table_model
from modelet.formats.contents import holds_pickle, needed_packages
from modelet.formats.listing import visible_files
from modelet.loading.sources import discover
from modelet.spec.model import Model
from modelet.spec.packages import name_in, with_packages
from modelet.storage.files import reading


def packages_for(model: Model, root: Path) -> list[str]:
    """Also those that the image has now. A pod then installs nothing, and a later image, with
    another minor version, does not refuse the model."""
    found: list[str] = []
    with reading(str(root)):
        for file in _model_files(model, root):
            if model.allow_pickle or not holds_pickle(file):  # Or it is about to be refused.
                found = with_packages(found, needed_packages(file))
    return found


def lacking_here(packages: Sequence[str]) -> list[str]:
    """Those of which this machine does not have the same minor version."""

    def is_here(requirement: str) -> bool:
        wanted = requirement.partition("==")[2].split(".")[:2]
        name = name_in(requirement)
        for each in (name, name.removesuffix("-cpu")):  # Only Linux has xgboost-cpu.
            with suppress(PackageNotFoundError):
                return wanted in ([""], version(each).split(".")[:2])
        return False

    return [each for each in packages if not is_here(each)]


def _model_files(model: Model, root: Path) -> Iterator[Path]:
    """Of the versions that it serves, the newest last."""
    if model.entrypoint:  # Its code opens the files, whatever they look like.
        return
    if not root.is_dir():
        yield from [root] if root.is_file() else ()
        return
    if not any(may_be_table_model(each.name) for each in visible_files(root)):
        return  # So that no large model is hashed twice.
    for source in discover("model", model, root):
        for number in sorted(source.policy.choose(source.list_versions())):
            with suppress(StartupError):  # Loading says what is wrong with it.
                yield source.store.open(number, source.spec, lambda: None).model
