"""Changes that keep a document well formed. Most changes of bytes stop at the first parser."""

import json
import math

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from tests.fuzz.models import ECHOES

_EDGES = (7, 8, 15, 16, 31, 32, 43, 53, 63, 64)
INTEGERS = [-1, 0, 1, 2, 3, 4, *(s * 2**n - d for n in _EDGES for s in (1, -1) for d in (0, 1))]
FLOATS = [-0.0, 0.5, 1.0, 65520.0, 1e19, 3.5e38, 1e308, 5e-324, math.nan, math.inf, -math.inf]
NAMES = [
    *ECHOES,
    *(datatype for _, _, datatype, _ in ECHOES.values()),
    *("", "x", "y", "t", "a", "b", "scaled", "total", "table", "text", "textPair", "image", "b64"),
    *("serving_default", "classes", "value", "scores", "python", "signature_name", "signature_def"),
    *("instances", "inputs", "outputs", "examples", "context", "samples", "items", "id", "name"),
    *("data", "shape", "datatype", "parameters", "classification", "sequence_id", "binary_data"),
    *("binary_data_size", "binary_data_output", "shared_memory_region", "NaN", "-Infinity", "1"),
    *("tensorflow/serving/classify", "tensorflow/serving/regress", "YQ==", "\0", "\n", "é", "²"),
]
_SURROGATE = "\ud800"
_PLAIN = [None, True, False, 10**400, _SURROGATE, *INTEGERS, *FLOATS]
# About the most dimensions of a tensor and of numpy, the deepest JSON allowed, and well beyond it.
_DEPTHS = (1, 1, 2, 30, 33, 65, 400, 505, 1020)
# It stands for a value while that is written, which `json` cannot do at any depth.
_MARK = "\x01mark"


def reshape_json(random, body):
    try:
        root = [json.loads(body)]
        places = list(_places(root))
        holder, key = random.choice(places)
        value, other = holder[key], random.choice(places)
        text = _other_json(random, value, other[0][other[1]])
        match random.randrange(8):
            case 0 if holder is not root:
                del holder[key]
            case 1 if type(holder) is dict:
                holder[random.choice([*NAMES, _SURROGATE])] = holder.pop(key)
            case 2 if type(holder) is dict:
                holder[random.choice([*NAMES, _SURROGATE])] = _MARK
            case 1 | 2 if holder is not root:
                holder.insert(key, random.choice([value, _MARK]))
            case 3 if holder is not root and type(other[0]) is list:
                other[0].append(holder.pop(key))
            case _:
                holder[key] = _MARK
        return json.dumps(root[0]).replace(json.dumps(_MARK), text).encode()
    except (ValueError, RecursionError):
        return None


def _places(holder):
    """The start of a long list stands for the rest."""
    for key in list(holder) if type(holder) is dict else range(min(len(holder), 6)):
        yield holder, key
        if type(holder[key]) in (dict, list):
            yield from _places(holder[key])


def _other_json(random, value, neighbour):
    plain, name, depth = random.choice(_PLAIN), random.choice(NAMES), random.choice(_DEPTHS)
    match random.randrange(10):
        case 0:
            return "[" * depth + json.dumps(value) + "]" * depth
        case 1:
            return f"{{{json.dumps(name)}:" * depth + json.dumps(value) + "}" * depth
        case 2:  # Long enough to be packed.
            return json.dumps([random.choice([1, 0.5, [1, 2]])] * random.choice([700, 1024]))
        case 3:
            return json.dumps(random.choice([[], {}, [[]], {"b64": name}, {name: plain}]))
        case 4:
            return json.dumps(neighbour)
        case 5 | 6:
            return json.dumps(name)
        case _:
            return json.dumps(plain)


def reshape_message(random, kind, body):
    try:
        root = kind.FromString(body)
    except DecodeError:
        return None
    holder = random.choice(list(_messages(root)))
    present = [field for field, _ in holder.ListFields()]
    fields = present if present and random.random() < 0.7 else holder.DESCRIPTOR.fields
    try:
        _change(random, holder, random.choice(fields))
    except (ValueError, IndexError):  # The value is beyond the field's type, or there is no field.
        return None
    return root.SerializeToString(deterministic=True)


def _is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry


def _messages(holder):
    yield holder
    for field, value in holder.ListFields():
        if _is_map(field):
            children = [value[key] for key in sorted(value)]
        else:
            children = value[:6] if field.is_repeated else [value]
        for child in children:
            if hasattr(child, "ListFields"):
                yield from _messages(child)


def _change(random, holder, field):
    value = getattr(holder, field.name)
    if random.random() < 0.15:
        holder.ClearField(field.name)
    elif _is_map(field):
        key, entry = (_scalar(random, each) for each in field.message_type.fields)
        if entry is not None:
            value[key] = entry
        elif value:
            value[key].MergeFromString(value[random.choice(sorted(value))].SerializeToString())
        else:
            value.get_or_create(key)
    elif not field.is_repeated:
        if field.message_type:
            value.SetInParent()
        else:
            setattr(holder, field.name, _scalar(random, field))
    elif value and random.random() < 0.3:
        del value[random.randrange(len(value))]
    elif field.message_type:
        twin = random.choice(value).SerializeToString() if value else b""
        value.add().MergeFromString(twin)
    elif value and random.random() < 0.5:
        value[random.randrange(len(value))] = _scalar(random, field)
    else:
        value.append(_scalar(random, field))


def _scalar(random, field):
    match field.cpp_type:
        case FieldDescriptor.CPPTYPE_MESSAGE:
            return None
        case FieldDescriptor.CPPTYPE_STRING if field.type == FieldDescriptor.TYPE_BYTES:
            return bytes(
                random.choices(b"\0\0\0\1\2a\x80\xff", k=random.choice([0, 1, 2, 4, 8, 16]))
            )
        case FieldDescriptor.CPPTYPE_STRING:
            return random.choice(NAMES)
        case FieldDescriptor.CPPTYPE_FLOAT | FieldDescriptor.CPPTYPE_DOUBLE:
            return random.choice(FLOATS)
        case FieldDescriptor.CPPTYPE_BOOL:
            return random.random() < 0.5
        case FieldDescriptor.CPPTYPE_ENUM:
            return random.randrange(-1, 30)
        case _:
            return random.choice(INTEGERS)
