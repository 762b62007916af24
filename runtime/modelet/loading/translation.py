"""Has a worker process build an ONNX graph or a SavedModel, unless the cache holds that already."""

import hashlib
import logging
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple
from pathlib import Path
from time import monotonic

from modelet.errors import InvalidSpec, ModelLoadFailed, listed
from modelet.formats import FORMATS, companions
from modelet.formats.base import Translation
from modelet.formats.sniffing import zip_entries
from modelet.limits import LIMITS
from modelet.model import TranslationOptions
from modelet.serving.source import SourceInfo
from modelet.spec.model import NORMALIZER_NEEDS_ITS_FORMAT, Model
from modelet.storage import ModelFiles
from modelet.storage.builds import Build, open_build
from modelet.storage.cache import Cache
from modelet.storage.digest import digest_of
from modelet.storage.files import has_changed, reading, shown_uri
from modelet.workers.model import WorkerModel
from modelet.workers.remote import Remote

logger = logging.getLogger(__name__)

_BUILDERS = {
    "ONNX": "modelet.backends.onnx.translators.builder:Builder",
    "SavedModel": "modelet.backends.savedmodel.translators.builder:Builder",
}
_BUILT_NAMES = {"ONNX": "model.onnx", "SavedModel": "model.savedmodel"}
_PACKAGE = Path(__file__).parents[1]


def translation_of(files: ModelFiles) -> Translation:
    translation = FORMATS[files.format].translation
    assert translation
    return translation


def built_name(files: ModelFiles) -> str:
    """Of the file or folder in its build that its backend opens."""
    return _BUILT_NAMES[translation_of(files).into]


def refuse_idle_normalizer(spec: Model, files: ModelFiles) -> None:
    if not spec.normalizer:
        return
    if not (require := FORMATS[files.format].require_normalizer):
        raise InvalidSpec(
            f"{files.model.name} is in the format {files.format}, and spec.model."
            f"{NORMALIZER_NEEDS_ITS_FORMAT}. Remove it."
        )
    require(files.model)


@contextmanager
def builder_of(source: SourceInfo, files: ModelFiles, model: WorkerModel) -> Iterator[Remote]:
    """In the process that `model` will load in, which spares starting another."""
    translation, options = translation_of(files), _options(source, files)
    with closing(Remote(model.remote.supervisor, model.remote.title)) as builder:
        factory = _BUILDERS[translation.into]
        builder.create(factory, files.model.absolute, translation.function, options)
        yield builder


def build(source: SourceInfo, files: ModelFiles, builder: Remote) -> Build:
    """Its folder has `built_name`."""
    uri = shown_uri(source.spec)
    with reading(uri):
        _require_within_limits(files)
        beside = _undigested(files)
    weights = [name for name in beside if not FORMATS[files.format].is_part(name)]
    if source.spec.digest and weights:
        raise InvalidSpec(
            f"spec.model.digest covers {files.model.name}, but not its weights in "
            f"{listed(weights)}. Point the URI at their folder, and pin that."
        )

    def fill(folder: Path) -> None:
        started = monotonic()
        builder.call_blocking("write", folder / built_name(files))
        with reading(uri):
            # Or the old digest would name a graph of the new files.
            if has_changed(files) or _undigested(files) != beside:
                raise ModelLoadFailed(
                    f"The files of {uri} changed while it loaded. Let the copy end first."
                )
        logger.info("Built the graph of %r in %.1f s.", source.name, monotonic() - started)

    inside = files.model.relative_to(files.root).as_posix()
    options = astuple(_options(source, files))
    writer = [_code_digest(), builder.call_blocking("libraries")]
    key = [files.digest, inside, beside, files.format, options, writer]
    cache = Cache(source.cache) if source.cache else Cache.of_user()
    try:
        return open_build(cache, key, [uri, source.name, inside], fill)
    except OSError as error:
        raise ModelLoadFailed(
            f"Cannot store the graph of {uri}: {error}. It needs room for the weights as float32; "
            "off the cluster, MODELET_CACHE_DIR picks the folder."
        ) from error


def _code_digest() -> str:
    """Of the whole package, as translators use much of it. It changes between releases too."""
    code = hashlib.sha256()
    for file in sorted(_PACKAGE.rglob("*.py")):
        code.update(file.read_bytes())
    return code.hexdigest()


def _options(source: SourceInfo, files: ModelFiles) -> TranslationOptions:
    spec = source.spec
    outputs = tuple(spec.ordered_output_nodes or ())
    named = {entry.node_name for each in spec.signatures for entry in each.outputs or ()}
    with reading(shown_uri(spec)):
        beside = tuple(companions(files.model))
    given = TranslationOptions(
        normalizer=spec.normalizer,
        inputs=tuple(spec.ordered_input_nodes or ()),
        outputs=outputs,
        further_outputs=tuple(sorted(named.difference(outputs))),
        companions=beside,
        suggests_outputs=source.suggests_outputs and not (outputs or named),
    )
    return TranslationOptions(**{key: getattr(given, key) for key in translation_of(files).reads})


def _undigested(files: ModelFiles) -> dict[str, str]:
    """The digests of what the translator reads beside a lone file."""
    names = companions(files.root) if files.root.is_file() else []
    return {name: digest_of(files.root.with_name(name)) for name in names}


def _require_within_limits(files: ModelFiles) -> None:
    """By the declared sizes, beyond which zipfile gives nothing."""
    if not (pattern := translation_of(files).unpacks):
        return
    name, entries = files.model.name, zip_entries(files.model)
    read = [each for each in entries if re.fullmatch(pattern, each.filename, re.DOTALL)]
    if len(entries) > LIMITS.archive_entries:
        raise ModelLoadFailed(
            f"{name} has over {LIMITS.archive_entries} entries. Save the model again, or raise "
            "spec.limits.maxArchiveEntries."
        )
    if sum(each.file_size for each in read) > LIMITS.archive_bytes:
        raise ModelLoadFailed(
            f"{name} unpacks to over {LIMITS.archive_bytes // 2**20} MiB. If the model is that "
            "large, raise spec.limits.maxArchiveMiB."
        )
    # Python unpacks the other methods with no bound on the memory that they take.
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in read):
        raise ModelLoadFailed(
            f"{name} is not compressed as its library writes it. Pack it again as a plain zip."
        )
