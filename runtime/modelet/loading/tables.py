"""Decides in the server how a table model's file is opened, so that no worker has to guess."""

from contextlib import suppress
from pathlib import Path

from modelet.errors import InvalidSpec, ModelLoadFailed, repeated
from modelet.formats import FORMATS, format_of
from modelet.formats.contents import holds_pickle, model_file, requirement, trained_with
from modelet.formats.mlflow import MARKER, MLmodel, read_mlmodel
from modelet.formats.unsupported import refuse_unsupported
from modelet.model import TableFile
from modelet.spec.formats import Format
from modelet.spec.model import Model
from modelet.storage import ModelFiles


def fits_declared(files: ModelFiles, declared: Format | None) -> bool:
    """The table formats all pick one image, and a pickle or a version may be of any library."""
    if declared is None or declared == files.format:
        return True
    if declared == "MLflow" and (files.model.parent / MARKER).is_file():
        return True
    return FORMATS[declared].is_table and FORMATS[files.format].is_table


def logged_columns(files: ModelFiles) -> list[str]:
    """The names in the signature of an ONNX model that MLflow logged."""
    if files.format == "ONNX" and files.root.is_dir() and (files.model.parent / MARKER).is_file():
        with suppress(ModelLoadFailed, OSError):  # The graph is whole without it.
            described = read_mlmodel(files.model.parent)
            names = [name for name, _ in described.columns if name is not None]
            if described.file == files.model.name and not repeated(names):
                return names
    return []


def table_file(model: Path, spec: Model) -> TableFile | None:
    """None for a model of another kind."""
    if not format_of(model).is_table:
        if spec.missing_value is not None:
            raise InvalidSpec("spec.model.missingValue is only for XGBoost. Remove it.")
        return None
    file = model_file(model)
    if not (found := format_of(file)).is_table:
        refuse_unsupported(file)
        raise ModelLoadFailed(
            f"MLmodel names {file.name}, which is no table model. If it is an ONNX file, name it "
            "in spec.model.file or with --file."
        )
    is_pickle = holds_pickle(model)
    if is_pickle and not spec.allow_pickle:
        raise InvalidSpec(
            f"{file.name} is a pickle, and loading one runs the code in it. If you trust it, set "
            "spec.model.allowPickle: true, or pass --allow-pickle. Otherwise save the model with "
            "skops, or with its library's `save_model`."
        )
    described = read_mlmodel(model) if model.is_dir() else MLmodel("", "")
    versions = trained_with(model)
    return TableFile(
        reader="pickle" if is_pickle else found.name,
        path=described.file,
        trained_with=versions,
        packages=[requirement(*each) for each in versions.items()],
        missing_value=spec.missing_value,
        model_class=described.model_class,
        method=described.method,
        columns=described.columns,
        tensor_type=described.tensor_type,
    )
