"""How much more memory a large download takes than a small one.

    .venv/bin/python -m benchmarks.download_memory

It uploads three files to SeaweedFS on loopback, and needs room for the largest three times.
"""

import argparse
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from modelet.storage.digest import digest_of

_MEGABYTE = 10**6
_UPLOAD = """import sys, pathlib
from modelet.storage.stores.buckets.upload import upload
upload(pathlib.Path(sys.argv[1]), sys.argv[2])"""
# All that a pod's init container does.
_DOWNLOAD = """import sys
from modelet.spec.model import Model
from modelet.storage import fetch, verify
spec = Model.parse({"uri": sys.argv[1], "digest": sys.argv[2]})
verify(fetch(spec), spec)"""
# Not getrusage, whose figure starts from that of the parent process.
_REPORT = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def main() -> None:
    parser = argparse.ArgumentParser(description="Peak memory of a large and a small download.")
    parser.add_argument("--megabytes", type=int, default=2000, help="the largest file's size")
    large = parser.parse_args().megabytes
    # Imported by name, as the tests' helpers have no types.
    running_seaweed = import_module("tests.support.stores.seaweed").running_seaweed
    with TemporaryDirectory() as folder, running_seaweed(Path(folder)) as seaweed:
        environment = {**seaweed.wait().environment, "MODELET_CACHE_DIR": f"{folder}/cache"}
        sizes = (1, large // 8, large)
        uploads, downloads = zip(
            *(_measure(Path(folder), each, environment) for each in sizes), strict=True
        )
    print("| Peak RSS |", *(f"{size:,} MB file |" for size in sizes), "Largest to smallest |")
    print("| --- " * 5 + "|")
    for name, peaks in (("Download", downloads), ("Upload", uploads)):
        print(
            f"| {name} |", *(f"{peak:.0f} MB |" for peak in peaks), f"{peaks[-1] / peaks[0]:.2f} |"
        )


def _measure(folder: Path, megabytes: int, environment: dict[str, str]) -> tuple[float, float]:
    file, uri = folder / "model.onnx", f"s3://models/{megabytes}.onnx"
    with file.open("wb") as stream:
        stream.writelines(os.urandom(_MEGABYTE) for _ in range(megabytes))
    return (
        _peak_megabytes(_UPLOAD, [str(file), uri], environment),
        _peak_megabytes(_DOWNLOAD, [uri, digest_of(file)], environment),
    )


def _peak_megabytes(code: str, arguments: list[str], environment: dict[str, str]) -> float:
    command = [sys.executable, "-c", code + _REPORT, *arguments]
    return int(subprocess.check_output(command, env=environment)) * 1024 / _MEGABYTE


if __name__ == "__main__":
    main()
