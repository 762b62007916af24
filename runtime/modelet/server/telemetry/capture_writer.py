"""Turns captured requests into files, off the event loop and within a share of the memory budget.

One thread compresses and another writes, so that a store that hangs holds up neither that nor the
giving back of memory.
"""

import logging
import secrets
import threading
import zlib
from collections import deque
from datetime import datetime
from time import monotonic
from typing import NamedTuple

from modelet.budget import BUDGET
from modelet.errors import ModeletError
from modelet.logs import WarnOnce
from modelet.offload import PIECE_BYTES
from modelet.protocols.captures import CapturedRequest, file_name
from modelet.spec.pod_api import CAPTURE_FLUSH_SECONDS
from modelet.storage.destinations import Put

logger = logging.getLogger(__name__)

FILE_SECONDS = 10.0
_FILE_BYTES = 16 * 2**20
_BUDGET_SHARE = 8
_TICK_SECONDS = 0.1
_MAX_RETRY_SECONDS = 10
# What a record takes beside its bodies and headers.
_RECORD_BYTES = 1024
# Longer bodies are mostly digits or base64. Looking for repeats in those takes up to five times as
# long, and gains nothing.
_LONG_BYTES = 2**14


class _File(NamedTuple):
    name: str
    content: bytes
    records: int


class _OpenFile:
    """A gzip file may have several members, and each of these has one way of compressing."""

    def __init__(self, first: CapturedRequest) -> None:
        self.opened_at = monotonic()
        self.newest: datetime = first.timestamp
        self.records = self.bytes = 0
        self._pieces: list[bytes] = []
        self._lines = bytearray()
        self._begin_member(_strategy_for(first))

    def add(self, record: CapturedRequest) -> None:
        if (strategy := _strategy_for(record)) != self._strategy:
            self._end_member()
            self._begin_member(strategy)
        for piece in record.pieces():
            self._lines += piece
            self.bytes += len(piece)
            if len(self._lines) >= PIECE_BYTES:
                self._compress_lines()
        self.newest = max(self.newest, record.timestamp)
        self.records += 1

    def finish(self) -> _File:
        self._end_member()
        content = b"".join(self._pieces)
        return _File(file_name(self.newest, secrets.token_hex(6)), content, self.records)

    def _begin_member(self, strategy: int) -> None:
        self._strategy = strategy
        self._stream = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS, strategy=strategy)

    def _end_member(self) -> None:
        self._compress_lines()
        self._keep(self._stream.flush())

    def _compress_lines(self) -> None:
        """Many at once, as each call hands the GIL to the event loop and must win it back."""
        self._keep(self._stream.compress(self._lines))
        self.bytes -= len(self._lines)
        self._lines.clear()

    def _keep(self, piece: bytes) -> None:
        if piece:
            self._pieces.append(piece)
            self.bytes += len(piece)


def _strategy_for(record: CapturedRequest) -> int:
    is_long = len(record.request) + len(record.response) > _LONG_BYTES
    return zlib.Z_HUFFMAN_ONLY if is_long else zlib.Z_DEFAULT_STRATEGY


class CaptureWriter:
    """It takes only memory that requests leave, and gives that up when they need it."""

    def __init__(self, put: Put) -> None:
        self.outcomes = dict.fromkeys(("written", "too_large", "no_room"), 0)
        self.writes = {"succeeded": 0, "failed": 0}
        self.bytes = 0
        self._put = put
        self._unwritten = 0
        self._records: deque[tuple[CapturedRequest, int]] = deque()
        self._open: _OpenFile | None = None
        self._files: deque[_File] = deque()
        self._lock = threading.Lock()
        self._has_file = threading.Semaphore(0)
        self._closing = threading.Event()
        self._has_ended = threading.Event()
        """Set once no file is to come."""
        self._threads = [
            threading.Thread(target=work, name="capture", daemon=True)
            for work in (self._compress_all, self._write_all)
        ]
        for thread in self._threads:
            thread.start()

    def add(self, record: CapturedRequest, size: int) -> None:
        """Never waits. `size` is that of its bodies and headers."""
        size, most = size + _RECORD_BYTES, BUDGET.limit // _BUDGET_SHARE
        with self._lock:
            if size > most // 2:
                self.outcomes["too_large"] += 1
            elif self.bytes + size > min(most, BUDGET.limit - BUDGET.bytes):
                self.outcomes["no_room"] += 1
            else:
                self.bytes += size
                self._unwritten += 1
                self._records.append((record, size))

    def close(self) -> None:
        """Writes what is left, unless that takes too long."""
        self._closing.set()
        deadline = monotonic() + CAPTURE_FLUSH_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - monotonic()))
        if lost := self._unwritten:
            logger.warning("%d captured requests are lost, as they could not be written.", lost)

    def _compress_all(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(_TICK_SECONDS)
            for _ in range(len(self._records)):
                self._compress(*self._records.popleft())
            if self._open and (is_last or monotonic() - self._open.opened_at >= FILE_SECONDS):
                self._finish_file()
            while BUDGET.bytes + self.bytes > BUDGET.limit and (oldest := self._take_file()):
                self._settle(oldest, "no_room")
        self._has_ended.set()
        self._has_file.release()

    def _compress(self, record: CapturedRequest, size: int) -> None:
        if self._open and self._open.newest.date() != record.timestamp.date():
            self._finish_file()
        file = self._open = self._open or _OpenFile(record)
        before = file.bytes
        file.add(record)
        with self._lock:
            self.bytes += file.bytes - before - size
        if file.bytes >= min(_FILE_BYTES, BUDGET.limit // _BUDGET_SHARE // 4):
            self._finish_file()

    def _finish_file(self) -> None:
        assert self._open
        before, file = self._open.bytes, self._open.finish()
        with self._lock:
            self.bytes += len(file.content) - before
            self._files.append(file)
        self._open = None
        self._has_file.release()

    def _write_all(self) -> None:
        warning, pause = WarnOnce(), _TICK_SECONDS
        while True:
            is_last = self._has_ended.is_set()
            if not (file := self._take_file()):
                if is_last:
                    return
                self._has_file.acquire()
                continue
            try:
                self._put(file.name, file.content)
            except Exception as error:
                # Another's message could quote a credential.
                cause = error if isinstance(error, ModeletError) else type(error).__name__
                warning.warn(f"Captured requests wait in memory. {cause}")
                self.writes["failed"] += 1
                self._files.appendleft(file)  # Under the same name, so it is never there twice.
                del file
                if is_last:
                    return
                self._has_ended.wait(pause := min(2 * pause, _MAX_RETRY_SECONDS))
            else:
                self.writes["succeeded"] += 1
                self._settle(file, "written")
                del file
                warning.clear()
                pause = _TICK_SECONDS

    def _take_file(self) -> _File | None:
        with self._lock:
            return self._files.popleft() if self._files else None

    def _settle(self, file: _File, outcome: str) -> None:
        with self._lock:
            self.bytes -= len(file.content)
            self._unwritten -= file.records
            self.outcomes[outcome] += file.records
