"""Fetching a model as `modelet serve` does, and looking at what came."""

import io
import tarfile
import tempfile
import traceback
from pathlib import Path

import onnx
import pytest

from modelet import storage
from modelet.spec.model import Model
from tests.support.models import parse


def fetch(uri, **fields):
    spec = Model.parse({"uri": str(uri), **fields})
    return storage.verify(storage.fetch(spec), spec)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def refusal(reason, uri, **fields):
    """The message, and with it every exception that it was raised from."""
    with pytest.raises(Exception) as raised:
        fetch(uri, **fields)
    said = "".join(traceback.format_exception(raised.value, limit=0))
    assert getattr(raised.value, "reason", None) == reason, said
    return said


def with_side_file(location):
    """A model that multiplies two columns by weights kept in `location`, and those: 1 and 10."""
    model = parse("(float[N, 2] x) => (float[N, 1] y) { y = MatMul(x, w) }")
    weights = b"\x00\x00\x80\x3f\x00\x00\x20\x41"
    tensor = onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT, [2, 1], weights, raw=True)
    onnx.external_data_helper.set_external_data(tensor, location, offset=0, length=8)
    tensor.ClearField("raw_data")
    model.graph.initializer.append(tensor)
    return model.SerializeToString(), weights


def tar_of(members, mode="w:gz"):
    """A member is its content, or a tarfile type and a link's target."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
            else:
                member.type, member.linkname = content
                tar.addfile(member)
    return packed.getvalue()


def fetch_as_pod(uri, staging, locator):
    """The contents of what a pod with this locator gets, which fills it in."""
    root = storage.fetch_into(
        Model.parse({"uri": uri}), Path(tempfile.mkdtemp(dir=staging)), locator
    )
    return contents(root if root.is_dir() else root.parent)
