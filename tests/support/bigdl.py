"""BigDL's files: small ones that a test writes, and those that BigDL itself made and answered."""

import hashlib
import io
import json
import struct
import tarfile
from functools import cache
from pathlib import Path

import numpy as np

from modelet.backends.onnx.translators import bigdl
from modelet.formats import FORMATS
from modelet.model import TranslationOptions
from modelet.protos import message

RECORDED = Path(__file__).with_name("bigdl_recorded.tar.xz")
PACKAGE = "com.intel.analytics.bigdl.dllib.nn."


@cache
def recorded_files():
    """By name. tests/examples/test_bigdl.py makes them."""
    with tarfile.open(fileobj=io.BytesIO(RECORDED.read_bytes())) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive}


def recorded_answers(name):
    """`inputs` has several rows, `several` their outputs, and `one` those of the first alone."""
    return json.loads(recorded_files()[f"{name}.json"])


def write_recorded(folder, name):
    for file, content in recorded_files().items():
        if file in (f"{name}.model", f"{name}.bin"):
            (folder / file).write_bytes(content)
    return folder / f"{name}.model"


def translate(source, target):
    """With the weight files that the server would name."""
    beside = tuple(FORMATS["BigDL"].companions(source))
    bigdl.translate(source, target, TranslationOptions(companions=beside))


def module(kind, *children, **attributes):
    made = message("bigdl.Module")(class_name=PACKAGE + kind, children=children)
    for key, value in attributes.items():
        if isinstance(value, list):
            made.attributes[key].array.integers.extend(value)
        else:
            field = {bool: "flag", int: "integer", float: "number"}[type(value)]
            setattr(made.attributes[key], field, value)
    return made


def write_bigdl(path, answer=1.0, weights=None):
    """Its `output` is `answer` times its `input`, both [rows, 1]. `weights` is a separate file."""
    linear = module("Linear", inputSize=1, outputSize=1, withBias=False)
    linear.parameters.add(sizes=[1, 1], strides=[1, 1], offset=1).storage.id = 7
    root = module("Sequential", linear)
    if weights:
        body = struct.pack(">5if", 3721, 1, 7, 0, 1, answer)
        Path(weights).write_bytes(body + struct.pack(">i", 16) + hashlib.md5(body).digest())
    else:
        storage = root.attributes["global_storage"].section.attributes["1"].tensor.storage
        storage.id = 7
        storage.floats.append(np.float32(answer).tobytes())
    Path(path).write_bytes(root.SerializeToString())
    return Path(path)
