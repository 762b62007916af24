"""A graph is built once, and the cache never gives a wrong one."""

import errno
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from modelet.storage import builds
from modelet.storage.builds import open_build
from modelet.storage.cache import Cache
from tests.support.commands import run


class Builds:
    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def open(self, key="a", origin="m", meanwhile=lambda: None):
        def fill(folder):
            self.count += 1
            meanwhile()
            (folder / "graph").write_text(key)

        build = open_build(Cache(self.folder), key, origin, fill)
        assert (build.folder / "graph").read_text() == key
        return build

    def kept(self):
        return sorted(each.read_text() for each in self.folder.rglob("graph"))


@pytest.fixture
def made(tmp_path):
    return Builds(tmp_path / "builds")


def test_a_build_is_found_again_by_its_key_alone(made):
    made.open().close()
    made.open(origin="another name")

    assert made.count == 1


def test_two_that_start_together_build_once(made, monkeypatch):
    both_missed, workspace = threading.Barrier(2), Cache.workspace
    monkeypatch.setattr(
        Cache, "workspace", lambda cache: (both_missed.wait(60), workspace(cache))[1]
    )

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(made.open, "aa")

    assert (made.count, first.folder) == (1, second.folder)


def test_a_kill_halfway_leaves_nothing_after_the_next_build(made):
    killed = f"""
import os, pathlib
from {builds.__name__} import Cache, open_build
fill = lambda folder: ((folder / "graph").write_text("half"), os.kill(os.getpid(), 9))
open_build(Cache(pathlib.Path({str(made.folder)!r})), "a", "m", fill)
"""
    assert run(sys.executable, "-c", killed, check=False).returncode == -signal.SIGKILL
    assert made.kept() == ["half"]

    made.open()

    assert made.kept() == ["a"]


def test_a_build_that_fails_leaves_nothing(made):
    with pytest.raises(ZeroDivisionError):
        made.open(meanwhile=lambda: 1 / 0)

    assert not [each for each in made.folder.rglob("*") if each.is_file()]


@pytest.mark.parametrize("file", ["model/graph", "digest"])
@pytest.mark.parametrize("content", [b"\xff", None])
def test_a_damaged_build_is_made_again_even_while_it_is_held(made, file, content):
    held = made.open()
    (damaged := held.folder.parent / file).unlink()
    if content:
        damaged.write_bytes(content)

    made.open()
    made.open()

    assert (made.count, made.kept()) == (2, ["a"])


def test_a_cache_that_cannot_be_written_is_read_and_others_are_built_elsewhere(
    made, monkeypatch, caplog
):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    made.open("a")
    monkeypatch.setattr(Path, "mkdir", refuse)  # File modes would not stop root.

    made.open("a")
    other = made.open("b")
    other.close()

    assert (made.count, made.kept(), other.folder.exists()) == (2, ["a"], False)
    assert "Read-only file system" in caplog.text


def test_a_new_build_removes_those_of_its_model_that_nobody_uses(made):
    made.open("old").close()
    made.open("other", origin="n").close()
    serving = made.open("serving")

    made.open("new")

    assert made.kept() == ["new", "other", "serving"]
    serving.close()
