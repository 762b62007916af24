import gzip
from dataclasses import replace
from datetime import timedelta
from itertools import islice

import pytest

from modelet.errors import RecordsUnreadable
from modelet.gate.replay import records
from modelet.gate.replay.records import newest_first, newest_of
from tests.support.replay import adds, write_records


def ids(found):
    return [each.request_id for each in found]


def days_old(days, **fields):
    record = adds(1, **fields)
    return replace(record, timestamp=record.timestamp - timedelta(days=days))


def test_the_records_of_several_pods_and_days_come_newest_first(tmp_path):
    old, made = days_old(2), [adds(1) for _ in range(6)]
    for own in ([old], made[0::2], made[1::2]):
        file = write_records(tmp_path, *own)
    (file.parent / ".being-written").write_text("half")
    (tmp_path / "README").write_text("other people's")

    assert ids(newest_first(str(tmp_path))) == ids([old, *made][::-1])
    assert ids(newest_first(str(tmp_path), since=made[3].timestamp)) == ids(made[:2:-1])
    assert ids(newest_first(str(file.parent))) == ids(made[::-1])
    assert ids(newest_first(str(file))) == ids(made[::-2])


def test_a_file_is_read_only_once_its_records_are_needed(tmp_path):
    (damaged := write_records(tmp_path, days_old(1))).write_bytes(b"not gzip")
    write_records(tmp_path, *(made := [adds(1), adds(1)]))

    assert ids(newest_of(str(tmp_path), ["m"], 2)) == ids(made[::-1])
    assert len(list(newest_first(str(tmp_path), since=made[0].timestamp))) == 2
    with pytest.raises(RecordsUnreadable, match=f"{damaged.name} is not a whole gzip file"):
        list(newest_of(str(tmp_path), ["m"], 3))


def test_a_later_format_and_a_folder_that_cannot_be_listed_are_told_as_such(tmp_path):
    file = write_records(tmp_path / "later", record := adds(1))
    file.write_bytes(gzip.compress(record.encode().replace(b'"format":1', b'"format":2')))
    with pytest.raises(RecordsUnreadable, match=r"has format 2, and this Modelet reads 1. Upgrade"):
        list(newest_first(str(tmp_path / "later")))
    with pytest.raises(RecordsUnreadable, match="Not a directory"):
        list(newest_first(str(file / "below")))
    assert not list(newest_first(str(tmp_path / "not-yet")))


def test_records_are_given_before_more_is_held_than_the_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_HELD_BYTES", 5000)
    file = write_records(tmp_path, *(adds(1) for _ in range(20)))
    file.write_bytes(file.read_bytes() + gzip.compress(b"no record\n"))
    assert len(list(islice(newest_first(str(tmp_path)), 15))) == 15


def test_the_gate_takes_what_the_stable_model_answered_and_does_not_search_for_ever(
    tmp_path, monkeypatch
):
    rare, usual = adds(1, model="rare"), [adds(1) for _ in range(3)]
    write_records(tmp_path, rare, *usual, adds(1, ok=False), adds(1, canary=True))

    assert ids(newest_of(str(tmp_path), ["m", "rare"], 2)) == ids([usual[2], usual[1], rare])
    monkeypatch.setattr(records, "_SEARCHED_RECORDS", 5)
    assert not list(newest_of(str(tmp_path), ["rare"], 2, beside=["m"]))
