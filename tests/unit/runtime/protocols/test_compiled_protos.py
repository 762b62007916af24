import runpy

import pytest

from tests.support.paths import ROOT

script = runpy.run_path(str(ROOT / "scripts/compile_protos.py"))


@pytest.mark.parametrize("folder", script["folders"](), ids=lambda folder: folder.name)
def test_descriptor_set_is_what_its_proto_files_compile_to(folder, tmp_path):
    script["compile_folder"](folder, tmp_path / "fresh.binpb")

    committed = folder.with_suffix(".binpb").read_bytes()
    assert committed == (tmp_path / "fresh.binpb").read_bytes(), "Run `make generate`."


def test_every_descriptor_set_has_its_proto_files():
    compiled = {file.with_suffix("") for file in script["PROTOS"].glob("*.binpb")}

    assert compiled == set(script["folders"]())
