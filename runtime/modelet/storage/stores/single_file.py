"""A URI that names one remote file: an archive, or a model that may need files beside it."""

import posixpath
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from modelet.errors import AccessDenied, ModelNotFound
from modelet.formats import is_fallback, side_files, usual_companions
from modelet.spec.model import Model
from modelet.spec.uri import archive_stem
from modelet.storage.adapter_files import ADAPTER_FILES, TOKENIZER_FILE, is_superseded
from modelet.storage.cache import Cache
from modelet.storage.remote import Changed, RemoteFile

# A web server cannot be asked which files it has.
_USUAL_STEP_FILES = ("1_Pooling/config.json", "2_Dense/config.json")


def fetch_file(
    name: str, file: RemoteFile, look_up: Callable[[str], RemoteFile], spec: Model, cache: Cache
) -> Path:
    """`look_up` finds a file of the same folder, or raises ModelNotFound."""
    if archive_stem(name) is not None:
        from modelet.storage.archives import unpack_remote

        if (found := unpack_remote(name, file, spec, cache)).is_dir():
            return found
        model = {name: found}
    elif is_fallback(name):
        raise ModelNotFound(
            f"{file.uri} is one file of a model's folder, which a web server cannot list. Pack the "
            "folder as an archive and name that, or use hf://OWNER/MODEL."
        )
    else:
        model = cache.files({name: file}, uri=file.uri)
    others: dict[str, RemoteFile] = {}
    # A vocabulary may stand in for the tokenizer, and the adapter says if there is neither.
    named = (each for each in spec.named_files if each != TOKENIZER_FILE or not spec.adapter)
    needed = (*side_files(model[name], uri=file.uri, name=name), *named)
    for other in dict.fromkeys((*needed, *_read_by_adapter(spec))):
        if other not in needed and is_superseded(other, others):
            continue
        try:
            others[posixpath.normpath(other)] = look_up(other)
        except ModelNotFound as error:
            if other in needed:
                raise ModelNotFound(f"{file.uri} needs {other!r} beside it. {error}") from None
        except AccessDenied:
            # It may well be there, so passing it over might change the answers.
            raise AccessDenied(
                f"{file.uri} can be read, but the store refuses {other!r} beside it. A URL that is "
                "signed for one file does that, and so does a missing file in a bucket that may "
                "not be listed. Allow the whole folder, or pack it as an archive and name that."
            ) from None
    for other in usual_companions(model[name], name):
        with suppress(ModelNotFound, AccessDenied):  # The translator says if it needs one.
            others[other] = look_up(other)
    beside = cache.files(others, uri=f"the files beside {file.uri}")
    if others and look_up(name) != file:  # Or an old graph might get new weights.
        raise Changed(file.uri)
    return cache.linked(beside | model) / name


def _read_by_adapter(spec: Model) -> list[str]:
    return [*ADAPTER_FILES, *_USUAL_STEP_FILES] if spec.adapter else []
