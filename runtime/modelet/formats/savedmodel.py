"""TensorFlow's SavedModel: a folder with a graph, its variables and its assets."""

from modelet.formats.base import ModelFormat

FORMAT = ModelFormat(
    name="SavedModel",
    backend="modelet.backends.savedmodel:open_model",
    runs_code=False,
    has_signatures=True,
    markers=("saved_model.pb", "saved_model.pbtxt"),
    usual_name="model.savedmodel",
    parts=("variables/", "assets/"),
    optional_parts=("assets.extra/", "fingerprint.pb"),
    weights=r"[.]pb$",
)
