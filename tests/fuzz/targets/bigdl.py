"""BigDL's models, and their separate weight files."""

import hashlib

from google.protobuf.message import DecodeError

from modelet.protos import message
from tests.fuzz.model_files import model_file_target
from tests.support.bigdl import PACKAGE, recorded_files, translate

_NUMBERS = [-(2**31), -2, -1, 0, 1, 2, 3, 4, 5, 9, 2**16, 2**31 - 1]
_KINDS = ["Sequential", "ConcatTable", "ParallelTable", "StaticGraph", "Identity", "CAddTable"]
_WEIGHED = "bigdl-dense_weight_file"


def _modules(module):
    yield module
    for child in module.children:
        yield from _modules(child)
    for _, each in sorted(module.attributes.items()):
        if each.HasField("module"):
            yield from _modules(each.module)


def _reshape(random, route, body):
    try:
        root = message("bigdl.Module").FromString(body)
    except DecodeError:
        return body
    modules, number = list(_modules(root)), random.choice(_NUMBERS)
    module = random.choice(modules)
    attributes = [each for _, each in sorted(module.attributes.items())]
    lists = [each.array.integers for each in attributes] + [module.input_shape.sizes]
    lists += [sizes for each in module.parameters for sizes in (each.sizes, each.strides)]
    match random.randrange(6):
        case 0:
            module.class_name = PACKAGE + random.choice(_KINDS)
        case 1 if module.children:
            del module.children[random.randrange(len(module.children))]
        case 2:
            copy = type(root).FromString(random.choice(modules).SerializeToString())
            module.children.insert(random.randint(0, len(module.children)), copy)
        case 3 if any(lists):
            values, place = random.choice([each for each in lists if each]), random.randrange(3)
            values[place : place + 1] = [number] * random.randrange(3)
        case _:
            for each in random.sample(attributes, len(attributes)):
                if (kind := each.WhichOneof("value")) in ("integer", "number", "flag"):
                    setattr(each, kind, not each.flag if kind == "flag" else number)
                    break
    return root.SerializeToString(deterministic=True)


def _store_weights(path, body):
    path.write_bytes(recorded_files()[f"{_WEIGHED}.model"])
    path.with_suffix(".bin").write_bytes(body + (16).to_bytes(4) + hashlib.md5(body).digest())


MODEL = model_file_target(
    translate,
    [
        content
        for name, content in recorded_files().items()
        if name.replace(".model", ".json") in recorded_files()
        and b"global_storage" in content
        and len(content) < 2**14
    ],
    reshape=_reshape,
)
WEIGHTS = model_file_target(
    translate, [recorded_files()[f"{_WEIGHED}.bin"][:-20]], store=_store_weights
)
