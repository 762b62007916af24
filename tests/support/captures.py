"""What a server has captured."""

from modelet.protocols.captures import read_file


def captured_in(folder):
    records = []
    for file in sorted(folder.glob("*/*.jsonl.gz")):
        with file.open("rb") as stream:
            records += read_file(stream, file.name)
    return records
