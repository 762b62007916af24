"""An ORAS or ModelPack artifact's files, or what an image has in /models, as a model's folder."""

import logging
import posixpath
import re
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from modelet.errors import FetchFailed, ModelNotFound
from modelet.formats import is_one_model
from modelet.spec.model import Model
from modelet.spec.uri import OciUri, archive_stem
from modelet.storage.archive_tree import Tree, open_tar
from modelet.storage.archives import unpack, unwrap
from modelet.storage.cache import Cache
from modelet.storage.layout import refuse_escapes
from modelet.storage.remote import Locator
from modelet.storage.stores.oci.registry import Descriptor, Registry
from modelet.storage.transfer import download

logger = logging.getLogger(__name__)

# ModelPack's annotation, that from before it joined the CNCF, and ORAS's.
_PATHS = ("org.cncf.model.filepath", "org.cnai.model.filepath", "org.opencontainers.image.title")
_MODEL_PACK = re.compile(r"application/vnd\.cn(?:cf|ai)\.model\.(?P<part>.+)\.v1\.(?P<packing>.+)")
_IS_A_FOLDER = "io.deis.oras.content.unpack"

_Layers = list[tuple[Descriptor, Path]]
_FOLDER = "/models"
_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"


def fetch(source: OciUri, spec: Model, cache: Cache, locator: Locator) -> Path:
    uri = str(source)
    pinned = replace(source, reference=locator.get("digest", source.reference))
    with closing(Registry(pinned)) as registry:
        digest, manifest = registry.resolve()
        locator["digest"] = digest
        logger.info("%s is at the digest %s.", uri, digest)
        wanted = [each for each in manifest.layers if _model_pack(each, "part") != "dataset"]
        refuse_escapes(filter(None, map(_path_of, wanted)), uri)
        is_artifact = all(_path_of(each) or _model_pack(each, "part") for each in wanted)

        def fill(folder: Path) -> None:
            with cache.workspace() as work:
                layers = [(each, work.path / str(n)) for n, each in enumerate(wanted)]
                download({path: registry.layer(each) for each, path in layers}, uri=uri)
                if layers and is_artifact:
                    _unpack_artifact(layers, folder, spec)
                else:
                    _unpack_image(layers, folder, uri)

        key = [(each.digest, each.annotations) for each in wanted]
        return cache.folder(["oci", key], fill)


def _path_of(layer: Descriptor) -> str | None:
    return next(filter(None, map(layer.annotations.get, _PATHS)), None)


def _model_pack(layer: Descriptor, field: str) -> str:
    """Empty for a layer of another kind."""
    return found[field] if (found := _MODEL_PACK.fullmatch(layer.media_type)) else ""


def _unpack_artifact(layers: _Layers, folder: Path, spec: Model) -> None:
    tree = Tree(folder, spec.uri)
    for layer, path in layers:
        is_tar = _model_pack(layer, "packing").startswith("tar")
        if is_tar or layer.annotations.get(_IS_A_FOLDER) == "true":
            tree.add_archive(path, is_zip=False)
            path.unlink()
        elif not (title := _path_of(layer)):
            raise FetchFailed(
                f"A raw layer of {spec.uri} has no {_PATHS[0]}. Build it again, with `modctl`."
            )
        elif len(layers) == 1 and archive_stem(title) is not None and not is_one_model(path):
            unpack(path.rename(path.with_name(Path(title).name)), folder, spec)
        else:
            path.rename(tree.place(title))
    tree.finish()
    unwrap(folder)


def _unpack_image(layers: _Layers, folder: Path, uri: str) -> None:
    tree = Tree(folder, uri)
    for _, path in layers:
        _apply_layer(tree, path, f"a layer of {uri}")
        path.unlink()
    tree.finish()
    if not any(folder.iterdir()):
        raise ModelNotFound(
            f"The image {uri} has nothing in /models. Copy the model there, or push its files with "
            "`oras push`."
        )


def _apply_layer(tree: Tree, layer: Path, uri: str) -> None:
    # A whiteout hides only what lower layers hold, wherever it stands in its own.
    lower = set(tree.names())
    with open_tar(layer, uri) as tar:
        for member in tar:
            refuse_escapes([member.name.lstrip("/")], uri)
            path = _absolute(member.name)
            folder, name = posixpath.split(path)
            if name.startswith(_WHITEOUT):
                hidden = posixpath.join(folder, "" if name == _OPAQUE else name[len(_WHITEOUT) :])
                for each in sorted(lower):
                    if f"{_FOLDER}/{each}/".startswith(f"{hidden.rstrip('/')}/"):
                        tree.remove(each)
                        lower.remove(each)
            elif f"{path}/".startswith(f"{_FOLDER}/"):
                inside = Path(posixpath.relpath(path, _FOLDER))
                tree.add_member(tar, _moved(member, path))
                lower -= {each.as_posix() for each in (inside, *inside.parents)}


def _absolute(name: str) -> str:
    return posixpath.normpath(f"/{name.lstrip('/')}")


def _moved(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo:
    """With its name and its link relative to /models, where the tree has its root."""
    member.name = posixpath.relpath(path, _FOLDER)
    if member.islnk():
        member.linkname = posixpath.relpath(_absolute(member.linkname), _FOLDER)
    elif member.issym():
        folder = posixpath.dirname(path)
        member.linkname = posixpath.relpath(posixpath.join(folder, member.linkname), folder)
    return member
