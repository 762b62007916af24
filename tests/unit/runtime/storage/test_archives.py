import gzip
import hashlib
import io
import os
import shutil
import stat
import sys
import zipfile
from tarfile import FIFOTYPE, GNUTYPE_LONGNAME, LNKTYPE, SYMTYPE, XHDTYPE, TarInfo

import pytest

from modelet.errors import FetchFailed
from modelet.limits import LIMITS
from tests.support.stores.fetching import contents, fetch, refusal, tar_of, write_files

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MODEL = {"model.onnx": b"graph", "sub/labels.txt": b"a"}


@pytest.fixture
def saved(tmp_path):
    return lambda name, content: write_files(tmp_path, {name: content}) / name


def zip_of(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)
            if isinstance(content, tuple):
                member.external_attr, content = stat.S_IFLNK << 16, content[1]
            archive.writestr(member, content)
    return packed.getvalue()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
@pytest.mark.parametrize("packed_as", [("export", "."), (".", "export")], ids=["inside", "by name"])
def test_an_archive_gives_the_folder_that_was_packed(tmp_path, kind, packed_as):
    write_files(tmp_path / "export", MODEL)
    archive = shutil.make_archive(tmp_path / "m", kind, tmp_path / packed_as[0], packed_as[1])

    assert contents(fetch(archive).root) == MODEL


def test_zips_from_macos_and_windows_are_read(saved):
    members = {"m\\model.onnx": b"graph", "__MACOSX/m/._model.onnx": b"x", ".DS_Store": b"x"}

    assert contents(fetch(saved("M.ZIP", zip_of(members))).root) == {"model.onnx": b"graph"}


def test_a_lone_version_keeps_its_number(saved):
    assert "'3/model.onnx'" in refusal(
        "ModelNotFound", saved("m.tgz", tar_of({"iris/3/model.onnx": b"graph"}))
    )


def test_an_archives_digest_is_its_sha256_and_other_bytes_are_not_unpacked(saved, cache):
    content = tar_of(MODEL)
    archive, digest = saved("m.tgz", content), f"sha256:{hashlib.sha256(content).hexdigest()}"
    assert digest in refusal("DigestMismatch", archive, digest=f"sha256:{'0' * 64}")
    assert not contents(cache)

    assert fetch(archive, digest=digest).digest == digest
    assert digest in refusal("DigestMismatch", archive, digest=f"sha256:{'0' * 64}")
    assert fetch(saved("m.tgz", tar_of({"model.onnx": b"new"}))).model.read_bytes() == b"new"


def test_links_that_stay_inside_become_files(saved):
    members = {
        "model.onnx": (SYMTYPE, "..data/model.onnx"),
        "..data": (SYMTYPE, "..2026"),
        "..2026/model.onnx": b"graph",
        "copy": (LNKTYPE, "..2026/model.onnx"),
    }
    root = fetch(saved("m.tgz", tar_of(members))).root

    assert (root / "model.onnx").read_bytes() == (root / "copy").read_bytes() == b"graph"
    assert not [path for path in root.rglob("*") if path.is_symlink()]


@pytest.mark.parametrize(("name", "pack"), [("m.tgz", tar_of), ("m.zip", zip_of)])
@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"../outside": b"x"}, "leave the model's folder"),
        ({"{outside}/file": b"x"}, "leave the model's folder"),
        ({"link": (SYMTYPE, "../outside")}, "leaves the model's folder"),
        ({"link": (SYMTYPE, "{outside}"), "link/file": b"x"}, "leaves the model's folder"),
        ({"here": (SYMTYPE, "."), "up": (SYMTYPE, "here/../absent")}, "leads nowhere"),
        ({"a": (SYMTYPE, "b"), "b": (SYMTYPE, "a")}, "in a circle"),
    ],
)
def test_nothing_leaves_the_folder(saved, tmp_path, cache, name, pack, members, words):
    def filled(part):
        if isinstance(part, tuple):
            return part[0], filled(part[1])
        return part.format(outside=tmp_path) if isinstance(part, str) else part

    archive = saved(name, pack(MODEL | {filled(k): filled(v) for k, v in members.items()}))

    assert words in refusal("FetchFailed", archive)
    assert contents(tmp_path).keys() == {name} and not contents(cache)


@pytest.mark.parametrize(
    ("member", "words"), [((LNKTYPE, "../x"), "leaves the model's"), ((FIFOTYPE, ""), "a pipe")]
)
def test_a_tars_other_kinds_of_member_are_checked(saved, member, words):
    assert words in refusal("FetchFailed", saved("m.tgz", tar_of(MODEL | {"odd": member})))


@pytest.mark.parametrize(
    ("name", "damaged"),
    [
        ("m.tar", lambda: tar_of(MODEL, "w")[:1024]),
        ("m.tar", lambda: tar_of(MODEL, "w")[:1100]),
        ("m.tar", lambda: tar_of(MODEL, "w").replace(b"sub/labels", b"sub/LABELS")),
        ("m.tgz", lambda: tar_of({"model.onnx": os.urandom(99_999)})[:-999]),
        ("m.tgz", lambda: tar_of(MODEL)[:-8] + bytes(8)),
        ("m.zip", lambda: zip_of(MODEL).replace(b"graph", b"gruph")),
        ("m.zip", lambda: zip_of({"é": b""}).replace("é".encode(), b"\xff\xff")),
        ("m.zip", lambda: b"<html>"),
    ],
)
def test_a_damaged_archive_never_passes_for_a_smaller_model(saved, name, damaged):
    assert "damaged or cut short" in refusal("FetchFailed", saved(name, damaged()))


def test_another_librarys_zip_is_called_what_it_is(saved):
    archive = saved("net.zip", zip_of({"net/data.pkl": b"", "net/byteorder": b"x"}))

    assert "PyTorch" in refusal("ModelNotFound", archive)


@pytest.mark.parametrize(("name", "pack"), [("m.zip", zip_of), ("m.tar", tar_of)])
@pytest.mark.parametrize(
    ("more", "field"),
    [
        ({"a": bytes(2**19), "b": bytes(2**19)}, "maxArchiveMiB"),
        ({str(number): b"" for number in range(50)}, "maxArchiveEntries"),
        ({"d/" * 50 + "f": b""}, "maxArchiveEntries"),
        (
            {"0/f": b""}
            | {f"{n + 1}/{side}": (SYMTYPE, f"../{n}") for n in range(12) for side in "ab"},
            "maxArchiveEntries",
        ),
    ],
    ids=["bytes", "files", "folders", "links that double"],
)
def test_an_archive_is_held_to_its_limits(saved, monkeypatch, name, pack, more, field):
    monkeypatch.setattr(LIMITS, "archive_bytes", 2**20)
    monkeypatch.setattr(LIMITS, "archive_entries", 50)

    assert contents(fetch(saved(name, pack(MODEL))).root) == MODEL
    with pytest.raises(FetchFailed, match=f"raise spec.limits.{field}"):
        fetch(saved(name, pack(MODEL | more)))


def huge_header(kind):
    header = TarInfo("header")
    header.type, header.size = kind, 2**33 - 1
    return header.tobuf()


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress], ids=["gzip", "zstd"])
@pytest.mark.parametrize(
    ("plain", "words"),
    [
        (lambda: tar_of({"model.onnx": bytes(2**21)}, "w"), "maxArchiveMiB"),
        (lambda: tar_of(MODEL, "w") + bytes(2**21), "maxArchiveMiB"),
        (lambda: tar_of({"../model.onnx": b""}, "w"), "leave the model's folder"),
        (lambda: huge_header(XHDTYPE), "a header is too long"),
        (lambda: huge_header(GNUTYPE_LONGNAME), "a header is too long"),
    ],
    ids=["file", "padding", "path", "attributes", "name"],
)
def test_no_compression_hides_a_bomb_or_an_escape(saved, monkeypatch, compress, plain, words):
    monkeypatch.setattr(LIMITS, "archive_bytes", 2**20)

    assert words in refusal("FetchFailed", saved("m.tar", compress(plain())))
