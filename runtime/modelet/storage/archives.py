"""A tar or zip archive, from any source, becomes a model's folder in the cache."""

import shutil
from pathlib import Path

from modelet.errors import ModelNotFound
from modelet.formats import is_fallback, is_model, is_one_model, may_be_translated_file
from modelet.formats.listing import is_visible, visible_files
from modelet.formats.unsupported import explain_unsupported
from modelet.spec.model import Model
from modelet.storage.archive_tree import Tree
from modelet.storage.cache import Cache
from modelet.storage.digest import ARCHIVE_NOTE, digest_of
from modelet.storage.files import check_digest, reading, shown_uri
from modelet.storage.layout import version_number
from modelet.storage.remote import RemoteFile
from modelet.storage.transfer import download

_KEPT = "kept-"


def unpack_local(archive: Path, spec: Model, cache: Cache) -> Path:
    with reading(shown_uri(spec)):
        digest = digest_of(archive)
    return cache.folder(["archive", digest], lambda folder: _fill(folder, archive, digest, spec))


def unpack_remote(name: str, file: RemoteFile, spec: Model, cache: Cache) -> Path:
    """The folder, or the file itself if that turns out to be a model. An archive is not kept."""

    def fetched(work: Path) -> Path:
        download({work / name: file}, uri=file.uri)
        return work / name

    def fill(folder: Path) -> None:
        with cache.workspace() as work:
            archive = fetched(work.path)
            _fill(folder, archive, digest_of(archive), spec)

    if file.identity:
        folder = cache.folder(["archive", file.identity], fill)
    else:
        with cache.workspace() as work:
            folder = unpack_local(fetched(work.path), spec, cache)
    return next(folder.parent.glob(f"{_KEPT}*"), folder)


def unpack(archive: Path, folder: Path, spec: Model) -> None:
    uri = shown_uri(spec)
    tree = Tree(folder, uri)
    tree.add_archive(archive, is_zip=archive.suffix.lower() == ".zip")
    tree.finish()
    tree.remove("__MACOSX")
    is_named = spec.file or spec.entrypoint
    names = (file.name for file in visible_files(folder))
    has_model = is_named or any(
        is_model(n) or is_fallback(n) or may_be_translated_file(n) for n in names
    )
    if not has_model and (explanation := explain_unsupported(archive)):
        raise ModelNotFound(f"{uri} holds no model that Modelet loads. {explanation}")
    unwrap(folder)


def unwrap(folder: Path) -> None:
    """Packing a folder by its name puts it inside the archive. Its contents are what is meant."""
    while True:
        match [entry for entry in folder.iterdir() if is_visible(entry.name)]:
            case [only] if only.is_dir() and version_number(only.name) is None:
                inner = only.rename(folder.with_name("inner"))
                shutil.rmtree(folder)
                inner.rename(folder)
            case _:
                return


def _fill(folder: Path, archive: Path, digest: str, spec: Model) -> None:
    check_digest(digest, spec)  # First, so that other bytes are not even unpacked.
    if is_one_model(archive):
        # Named after its bytes, as the cache's other files are.
        shutil.copyfile(archive, folder.with_name(_KEPT + digest.partition(":")[2]))
    else:
        unpack(archive, folder, spec)
    folder.with_name(ARCHIVE_NOTE).write_text(digest)
