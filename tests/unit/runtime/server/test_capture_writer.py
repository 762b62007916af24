import os
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from modelet.budget import BUDGET, Account
from modelet.errors import AccessDenied
from modelet.protocols.captures import CapturedRequest, newest_in
from modelet.server.telemetry import capture_writer
from modelet.server.telemetry.capture_writer import CaptureWriter
from modelet.storage.destinations import open_destination
from tests.support.captures import captured_in
from tests.support.waiting import eventually

MIB = 2**20
MIDNIGHT = datetime(2026, 3, 2, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _small_and_quick(monkeypatch):
    monkeypatch.setattr(capture_writer, "FILE_SECONDS", 0)
    monkeypatch.setattr(capture_writer, "_MAX_RETRY_SECONDS", 0.1)
    limit = BUDGET.limit
    BUDGET.resize(32 * MIB)  # Of which a capture may take 4.
    yield
    BUDGET.resize(limit)


def add(writer, name, size=10, seconds=0):
    record = CapturedRequest(
        timestamp=MIDNIGHT + timedelta(seconds=seconds),
        request_id=name,
        protocol="tensorflow",
        operation="predict",
        method="POST",
        path="/",
        request=os.urandom(size),
    )
    writer.add(record, size)


def ids(folder):
    return [each.request_id for each in captured_in(folder)]


def take_away(folder):
    """Not even root can then write there."""
    folder.rmdir()
    folder.touch()


def test_each_day_has_a_folder_and_the_last_records_are_written_at_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(capture_writer, "FILE_SECONDS", 3600)

    with closing(CaptureWriter(open_destination(tmp_path))) as writer:
        for seconds in (-1, -2, 5):
            add(writer, str(seconds), seconds=seconds)

    files = sorted(tmp_path.glob("*/*"))
    assert [each.parent.name for each in files] == ["date=2026-03-01", "date=2026-03-02"]
    assert [(newest_in(str(each)) - MIDNIGHT).total_seconds() for each in files] == [-1, 5]
    assert ids(tmp_path) == ["-1", "-2", "5"]
    assert writer.bytes == 0


def test_records_wait_out_a_store_that_is_down_as_far_as_they_fit(tmp_path, caplog):
    folder = tmp_path / "capture"
    with closing(CaptureWriter(open_destination(folder))) as writer:
        take_away(folder)
        for number in range(6):
            add(writer, str(number), size=MIB - 2**16, seconds=number)
        add(writer, "huge", size=2 * MIB)
        eventually(lambda: writer.writes["failed"] > 2)
        assert writer.bytes <= 4 * MIB

        folder.unlink()

        eventually(lambda: writer.bytes == 0)
    assert writer.outcomes == {"written": 4, "no_room": 2, "too_large": 1}
    assert ids(folder) == ["0", "1", "2", "3"]
    assert caplog.text.count(f"wait in memory. Cannot write to {folder}: Not a directory") == 1


def test_records_give_way_to_requests_that_need_the_memory(tmp_path):
    with closing(CaptureWriter(open_destination(tmp_path))) as writer:
        take_away(tmp_path)
        for number in range(3):
            add(writer, str(number), size=MIB + 2**16, seconds=number)
        with closing(Account()) as request:
            request.take(29 * MIB + 2**19)  # About the most that one may.

            eventually(lambda: writer.bytes + BUDGET.bytes <= BUDGET.limit)
            add(writer, "late", size=MIB)
        tmp_path.unlink()

    assert writer.outcomes == {"written": 2, "no_room": 2, "too_large": 0}


def test_a_store_that_hangs_holds_up_neither_requests_nor_the_end(monkeypatch, caplog):
    monkeypatch.setattr(capture_writer, "CAPTURE_FLUSH_SECONDS", 0.2)
    hangs, is_over = threading.Event(), threading.Event()

    with closing(CaptureWriter(lambda name, content: hangs.set() or is_over.wait())) as writer:
        add(writer, "first")
        assert hangs.wait(30)
        add(writer, "second")
    is_over.set()

    assert "2 captured requests are lost" in caplog.text


def test_a_file_has_its_name_only_once_it_is_whole(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.extend(map(str, tmp_path.glob("*/*"))))

    with closing(CaptureWriter(open_destination(tmp_path))) as writer:
        add(writer, "only")

    (unfinished,) = seen  # All that a kill at that moment would have left.
    assert newest_in(unfinished) is None
    assert not unfinished.endswith(".gz")
    assert len(list(tmp_path.glob("*/*"))) == len(ids(tmp_path)) == 1


def test_a_folder_that_can_never_be_written_stops_the_start(tmp_path):
    take_away(tmp_path)

    with pytest.raises(AccessDenied, match=r"Cannot write to .*: Not a directory. Name a folder"):
        open_destination(tmp_path / "capture")
