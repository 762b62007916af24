import shutil
import tempfile

import pytest

from modelet.errors import ModelLoadFailed
from modelet.spec.model import Model
from modelet.storage import verify
from modelet.storage.snapshot import Snapshot
from tests.support.stores.fetching import contents, write_files

FILES = {"model.onnx": b"graph", "empty": b"", "code/adapter.py": b"x" * (2**20 + 1)}
CHANGES = {
    "overwritten": lambda folder: (folder / "model.onnx").write_bytes(b"other bytes"),
    "deleted": shutil.rmtree,
}


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "model", FILES)


@pytest.fixture
def snapshot(folder):
    taken = Snapshot(verify(folder, Model.parse({"uri": str(folder)})))
    taken.cover([folder])
    yield taken
    taken.close()


@pytest.mark.parametrize("change", CHANGES)
def test_the_copy_is_used_once_the_files_change_and_goes_with_the_version(snapshot, folder, change):
    snapshot.keep_copy()
    assert snapshot.files().root == folder
    CHANGES[change](folder)
    files = snapshot.files()
    assert (contents(files.root), files.model.read_bytes()) == (FILES, b"graph")
    snapshot.close()
    assert not files.root.exists()


@pytest.mark.parametrize("change", CHANGES)
def test_without_room_for_a_copy_changed_files_are_refused(
    snapshot, folder, change, monkeypatch, caplog
):
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "absent"))
    snapshot.keep_copy()
    assert "Cannot keep a copy of model.onnx" in caplog.text
    CHANGES[change](folder)
    with pytest.raises(ModelLoadFailed, match=r"files changed.*model\.onnx"):
        snapshot.files()


def test_files_that_change_before_they_are_copied_are_refused(snapshot, folder):
    CHANGES["overwritten"](folder)
    with pytest.raises(ModelLoadFailed, match="files changed"):
        snapshot.keep_copy()
