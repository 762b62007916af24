"""A gRPC caller that can stop in the middle of a message, and that gives window only when told."""

import socket
import struct
from collections import defaultdict

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_CANCEL = 8
_END_HEADERS = _STREAM_WINDOW = 4
_FRAME_BYTES, _FIRST_WINDOW = 2**14, 2**16 - 1


class RawGrpc:
    def __init__(self, address):
        host, _, port = address.rpartition(":")
        self._socket = socket.create_connection((host, int(port)), timeout=30)
        self._replies = self._socket.makefile("rb")
        self._windows = defaultdict(lambda: _FIRST_WINDOW)
        self._windows[0] = _FIRST_WINDOW
        self._stream = -1
        self.refused = set()
        """The calls that the server was seen to end while they were sending."""
        self.answered = set()
        self.reset = set()
        self.pongs = 0
        self.goaways = []
        """The last stream that each names."""
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self._send(_SETTINGS, 0, 0, b"")
        self._read_frame()  # The server's settings.

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._replies.close()
        self._socket.close()

    def call(self, path, body, *, length=None, timeout=None):
        """With a `length` beyond the body's, the message stays unfinished. Gives its stream."""
        self._stream = stream = self._stream + 2
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "test"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        headers |= {"grpc-timeout": timeout} if timeout else {}
        block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items())
        self._send(_HEADERS, _END_HEADERS, stream, block.encode())
        rest = memoryview(struct.pack(">BI", 0, length or len(body)) + body)
        while rest and stream not in self.refused:
            count = min(len(rest), _FRAME_BYTES, self._windows[0], self._windows[stream])
            if not count:
                self._read_frame()
                continue
            ends = _END_STREAM if count == len(rest) and not length else 0
            self._send(_DATA, ends, stream, bytes(rest[:count]))
            self._windows[0] -= count
            self._windows[stream] -= count
            rest = rest[count:]
        return stream

    def cancel(self, stream):
        self._send(_RESET, 0, stream, _CANCEL.to_bytes(4))

    def ping(self):
        self._send(_PING, 0, 0, bytes(8))

    def make_room(self, stream, count):
        """Stream 0 is the connection."""
        self._send(_WINDOW_UPDATE, 0, stream, count.to_bytes(4))

    def read_until(self, is_so):
        while not is_so():
            self._read_frame()

    def _send(self, kind, flags, stream, content):
        head = len(content).to_bytes(3) + struct.pack(">BBI", kind, flags, stream)
        self._socket.sendall(head + content)

    def _read_frame(self):
        if len(head := self._replies.read(9)) < 9:
            raise ConnectionResetError
        kind, flags, stream = struct.unpack(">BBI", head[3:])
        content = self._replies.read(int.from_bytes(head[:3]))
        if kind == _WINDOW_UPDATE:
            self._windows[stream] += int.from_bytes(content)
        elif kind == _SETTINGS and not flags & _ACK:
            window = dict(struct.iter_unpack(">HI", content)).get(_STREAM_WINDOW, _FIRST_WINDOW)
            self._windows.default_factory = lambda: window
            self._send(_SETTINGS, _ACK, 0, b"")
        elif kind == _DATA:
            self.answered.add(stream)
        elif kind == _PING:
            self.pongs += 1
        elif kind == _GOAWAY:
            self.goaways.append(int.from_bytes(content[:4]))
        elif kind == _RESET or (kind == _HEADERS and flags & _END_STREAM):
            self.refused.add(stream)
            if kind == _RESET:
                self.reset.add(stream)
