"""Has a worker process build the ONNX graph of a model, unless the cache holds that already."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple
from pathlib import Path
from time import monotonic

from modelet.errors import ModelLoadFailed
from modelet.formats import FORMATS
from modelet.model import TranslationOptions
from modelet.serving.source import SourceInfo
from modelet.storage import ModelFiles
from modelet.storage.builds import Build, open_build
from modelet.storage.cache import Cache
from modelet.storage.files import has_changed, reading, shown_uri
from modelet.workers.model import WorkerModel
from modelet.workers.remote import Remote

logger = logging.getLogger(__name__)

GRAPH = "model.onnx"

_BUILDER = "modelet.backends.onnx.translators.builder:Builder"


def _options(source: SourceInfo, files: ModelFiles) -> TranslationOptions:
    spec, translation = source.spec, FORMATS[files.format].translation
    assert translation
    outputs = tuple(spec.ordered_output_nodes or ())
    named = {entry.node_name for each in spec.signatures for entry in each.outputs or ()}
    given = TranslationOptions(
        inputs=tuple(spec.ordered_input_nodes or ()),
        outputs=outputs,
        further_outputs=tuple(sorted(named.difference(outputs))),
    )
    return TranslationOptions(**{name: getattr(given, name) for name in translation.reads})


@contextmanager
def builder_of(source: SourceInfo, files: ModelFiles, model: WorkerModel) -> Iterator[Remote]:
    """In the process that `model` will load in, which spares starting another."""
    translation = FORMATS[files.format].translation
    assert translation
    options = _options(source, files)
    with closing(Remote(model.remote.supervisor, model.remote.title)) as builder:
        builder.create(_BUILDER, files.model.absolute, translation.function, options)
        yield builder


def build(source: SourceInfo, files: ModelFiles, builder: Remote) -> Build:
    """Its folder has the file `GRAPH`."""
    uri = shown_uri(source.spec)

    def fill(folder: Path) -> None:
        started = monotonic()
        builder.call_blocking("write", folder / GRAPH)
        with reading(uri):
            if has_changed(files):  # Or the old digest would name a graph of the new files.
                raise ModelLoadFailed(
                    f"The files of {uri} changed while it loaded. Let the copy end first."
                )
        logger.info("Built the graph of %r in %.1f s.", source.name, monotonic() - started)

    inside = files.model.relative_to(files.root).as_posix()
    options = astuple(_options(source, files))
    key = [files.digest, inside, files.format, options, builder.call_blocking("identity")]
    cache = Cache(source.cache) if source.cache else Cache.of_user()
    try:
        return open_build(cache, key, [uri, source.name, inside], fill)
    except OSError as error:
        raise ModelLoadFailed(
            f"Cannot store the graph of {uri}: {error}. It needs room for the weights as float32; "
            "off the cluster, MODELET_CACHE_DIR picks the folder."
        ) from error
