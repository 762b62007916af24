"""The protobuf messages of the protocols that we speak.

They live in a pool of their own, so that they can share a process with TensorFlow's and
tritonclient's, which have the same names. `make generate` compiles each folder of `.proto` files
into the `.binpb` beside it.
"""

from functools import cache
from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


@cache
def pool() -> descriptor_pool.DescriptorPool:
    ours = descriptor_pool.DescriptorPool()
    for compiled in files(__name__).iterdir():
        if compiled.name.endswith(".binpb"):
            for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file:
                ours.AddSerializedFile(file.SerializeToString())
    return ours


@cache
def message(full_name: str) -> Any:
    """The class of a message, such as `tensorflow.serving.PredictRequest`."""
    return message_factory.GetMessageClass(pool().FindMessageTypeByName(full_name))
