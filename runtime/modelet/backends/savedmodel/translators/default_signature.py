"""The one signature of a translated model."""

from collections.abc import Mapping

from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef, TensorInfo

from modelet.backends.savedmodel.signatures import INPUT_ORDER, OUTPUT_ORDER

DEFAULT = "serving_default"


def store_default(
    meta: MetaGraphDef, inputs: Mapping[str, TensorInfo], outputs: Mapping[str, TensorInfo]
) -> None:
    """The mappings are by alias, and in the order of their positions."""
    method = "tensorflow/serving/predict"
    signature = SignatureDef(inputs=inputs, outputs=outputs, method_name=method)
    meta.signature_def[DEFAULT].CopyFrom(signature)
    for collection, aliases in ((INPUT_ORDER, inputs), (OUTPUT_ORDER, outputs)):
        meta.collection_def[collection].bytes_list.value.extend(map(str.encode, aliases))
