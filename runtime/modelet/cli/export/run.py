"""Builds a model's graph, and copies it out of the cache. Nothing appears until it is whole."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from modelet.adapters.folder import ModelFolder
from modelet.cli.models import find_sources
from modelet.cli.target import Target
from modelet.errors import InvalidSpec, ModeletError, ModelNotFound, listed
from modelet.formats import FORMATS
from modelet.formats.listing import visible_files
from modelet.formats.unsupported import refuse_unsupported
from modelet.loading.sources import ModelSource
from modelet.loading.stages import explaining_failure
from modelet.loading.translation import (
    build,
    builder_of,
    built_name,
    refuse_idle_normalizer,
    translation_of,
)
from modelet.paths import NOT_UTF8
from modelet.storage import ModelFiles
from modelet.storage.files import reading, shown_uri
from modelet.workers.environment import Environment
from modelet.workers.model import WorkerModel


def write_graph(target: Target, output: Path) -> None:
    if NOT_UTF8.search(output.name):
        raise InvalidSpec(f"{output.name!r} is not UTF-8, so onnxruntime could not open it.")
    is_folder = output.suffix.lower() != ".onnx"
    source, files = _only_model(target)
    is_saved_model = translation_of(files).into == "SavedModel"
    if is_saved_model and not is_folder:
        raise InvalidSpec(
            f"A {files.format} model becomes a SavedModel, and not ONNX. Give --output a new "
            "folder, which `python -m tf2onnx.convert --saved-model` can then convert."
        )
    folder = ModelFolder(files)
    settings = {name: file for name in folder.adapter_files() if (file := folder.find(name))}
    try:
        place = output.resolve()
        _require_free(place, files, is_folder=is_folder)
        with TemporaryDirectory(prefix=".modelet-export-", dir=place.parent) as work:
            (draft := Path(work, "draft")).mkdir()
            graph = draft / (built_name(files) if is_folder else place.name)
            _write(source, files, draft if is_saved_model else graph)
            if is_folder:
                for name, file in settings.items():
                    (draft / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(file, draft / name)
            # The weights first, as the graph names them.
            written = sorted(draft.iterdir(), reverse=True)
            if is_folder:
                place.mkdir(exist_ok=True)
            for each in written:
                each.replace((place if is_folder else place.parent) / each.name)
    except OSError as error:
        raise ModeletError(f"Cannot write {output}: {error.strerror or error}.") from error
    print(f"Wrote {listed(sorted(each.name for each in written))} in {_where(output, is_folder)}.")
    if settings and not is_folder:
        print(
            "To take texts or pictures, the graph needs the model's tokenizer and settings beside "
            "it. Give --output a folder to get those too."
        )


def _where(output: Path, is_folder: bool) -> Path:
    return (output if is_folder else output.parent).absolute()


def _only_model(target: Target) -> tuple[ModelSource, ModelFiles]:
    """Of numbered versions, the newest that would be served."""
    source, *others = sources = find_sources(replace(target, packages=()))
    if others:
        raise InvalidSpec(
            f"There are the models {listed(each.name for each in sources)}, and export writes "
            "one. Give the path or URI of that one."
        )
    uri, versions = shown_uri(source.spec), source.policy.choose(source.list_versions())
    if not versions:
        raise ModelNotFound(f"{uri} has none of the versions that spec.model.versions asks for.")
    files = source.store.open(max(versions), source.spec, lambda: None)
    if not FORMATS[files.format].translation:
        built = ", ".join(name for name, each in FORMATS.items() if each.translation)
        raise InvalidSpec(
            f"{uri} is in the format {files.format}, which Modelet runs as it is, and export "
            f"writes the graph that it builds from another ({built}). Where there are safetensors "
            "too, pick those with --file model.safetensors."
        )
    with reading(uri):
        refuse_unsupported(files.model)
        refuse_idle_normalizer(source.spec, files)
    return source, files


def _require_free(place: Path, files: ModelFiles, *, is_folder: bool) -> None:
    if is_folder:
        # Another model's settings would change this one's answers.
        if place.exists() and (not place.is_dir() or any(place.iterdir())):
            raise InvalidSpec(
                f"{place} is not an empty folder. Give --output a new folder, or a name that ends "
                "in .onnx."
            )
        return
    for each in filter(Path.exists, (place, place.with_name(f"{place.name}.data"))):
        if not each.is_file():
            raise InvalidSpec(f"{each} is no regular file. Name another with --output.")
        if any(map(each.samefile, visible_files(files.root))):
            raise InvalidSpec(
                f"{each} is one of the model's own files, which would be lost. Name another with "
                "--output."
            )


def _write(source: ModelSource, files: ModelFiles, graph: Path) -> None:
    model = WorkerModel(FORMATS[files.format].backend, f"Model {source.name!r}", Environment())
    with (
        closing(model),
        explaining_failure(source, files),
        builder_of(source, files, model) as builder,
        closing(build(source, files, builder)) as built,
    ):
        builder.call_blocking("export", built.folder / built_name(files), graph)
