"""Reads an export's folder, and notices when it is not all there."""

from dataclasses import dataclass
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef, MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from modelet.errors import ModelLoadFailed, listed

INIT_SIGNATURE = "__saved_model_init_op"
COPY_AGAIN = "The export may be half copied: copy all of its folder again."
_RENAME = (
    "TensorFlow reads the path as a pattern, so it finds nothing in one with square brackets or a "
    "backslash. Move the model to a path without them."
)


@dataclass(frozen=True)
class Step:
    """An operation that is run once, with paths fed to some tensors."""

    purpose: str
    target: str
    paths: dict[str, Path]
    remedy: str = COPY_AGAIN


def read_meta_graph(folder: Path) -> MetaGraphDef:
    graphs = _parse(folder).meta_graphs
    if not graphs:
        raise ModelLoadFailed(f"The SavedModel holds no graph. {COPY_AGAIN}")
    tags = [sorted(set(graph.meta_info_def.tags)) for graph in graphs]
    if ["serve"] not in tags:
        raise ModelLoadFailed(
            "The SavedModel has no graph whose only tag is 'serve'. Its graphs have the tags "
            f"{listed(','.join(each) for each in tags)}. Export it with the tag 'serve'."
        )
    return graphs[tags.index(["serve"])]


def start_up_steps(folder: Path, meta: MetaGraphDef, *, has_saved_state: bool) -> list[Step]:
    assets = _assets(folder, meta)
    steps = []
    if has_saved_state:
        if not (folder / "variables/variables.index").is_file():
            raise ModelLoadFailed(
                f"The model has variables, but variables/variables.index is missing. {COPY_AGAIN}"
            )
        checkpoint = {meta.saver_def.filename_tensor_name: folder / "variables/variables"}
        restore = meta.saver_def.restore_op_name
        remedy = _RENAME if set(str(folder.absolute())) & set("[\\") else COPY_AGAIN
        steps.append(Step("restore the model's variables", restore, assets | checkpoint, remedy))
    if init := _init_op(meta):
        steps.append(Step("initialise the model's tables and assets", init, assets))
    return steps


def _parse(folder: Path) -> SavedModel:
    binary, text = folder / "saved_model.pb", folder / "saved_model.pbtxt"
    file = text if text.is_file() and not binary.is_file() else binary
    try:
        if file == binary:
            return SavedModel.FromString(file.read_bytes())
        return text_format.Parse(file.read_bytes(), SavedModel())
    except (DecodeError, text_format.ParseError) as error:
        raise ModelLoadFailed(f"{file.name} is cut short or damaged. {COPY_AGAIN}") from error


def _assets(folder: Path, meta: MetaGraphDef) -> dict[str, Path]:
    """By the tensor that takes each one's path. Old exports list them in a collection."""
    old = meta.collection_def["saved_model_assets"].any_list.value
    assets = meta.asset_file_def or [AssetFileDef.FromString(each.value) for each in old]
    paths = {asset.tensor_info.name: folder / "assets" / asset.filename for asset in assets}
    if missing := [path.name for path in paths.values() if not path.exists()]:
        raise ModelLoadFailed(f"The folder assets lacks {listed(missing)}. {COPY_AGAIN}")
    return paths


def _init_op(meta: MetaGraphDef) -> str | None:
    """Each generation of TensorFlow records it in another place."""
    if INIT_SIGNATURE in meta.signature_def:
        return str(meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name)
    for collection in ("saved_model_main_op", "legacy_init_op"):
        if names := meta.collection_def[collection].node_list.value:
            if len(names) > 1:
                raise ModelLoadFailed(
                    f"The model must have one {collection}, but has {listed(names)}. Export it "
                    "with one operation that groups them."
                )
            return str(names[0])
    return None
