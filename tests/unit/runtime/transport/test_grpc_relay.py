"""The GOAWAY goes between two frames, however h2corn's bytes are cut."""

from itertools import pairwise, product

from modelet.transport.grpc.relay import Frames


def frame(kind, flags, size):
    return size.to_bytes(3) + bytes([kind, flags, 0, 0, 0, 1]) + b"\x01" * size


GOAWAY = bytes.fromhex("000008 07 00 00000000 7fffffff 00000000")
# Settings, a header block in two frames, data, and trailers.
PARTS = [frame(4, 0, 6), frame(1, 0, 2) + frame(9, 4, 3), frame(0, 0, 11), frame(1, 5, 0)]
WHOLE = b"".join(PARTS)
ALLOWED = [b"".join([*PARTS[:at], GOAWAY, *PARTS[at:]]) for at in range(1, len(PARTS) + 1)]


def test_it_is_sent_once_and_parts_no_frame_and_no_header_block():
    for asked_at, size in product(range(len(WHOLE) + 1), range(1, len(WHOLE) + 1)):
        frames, sent = Frames(), b""
        for start, end in pairwise(sorted({*range(0, len(WHOLE), size), asked_at, len(WHOLE)})):
            if start == asked_at:
                frames.owes_goaway = True
                sent += frames.follow(b"")
            sent += frames.follow(WHOLE[start:end])
        if asked_at == len(WHOLE):
            frames.owes_goaway = True
            sent += frames.follow(b"")

        assert sent in ALLOWED, (asked_at, size)
