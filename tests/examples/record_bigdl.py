"""Remakes tests/support/bigdl_recorded.tar.xz with BigDL and Analytics Zoo themselves.

    python -m tests.examples.record_bigdl [FOLDER FOR 1.5 GB OF PACKAGES]

It needs Java 17, and Debian's apt-get for the Scala that Analytics Zoo was built with.
"""

import os
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.bigdl import RECORDED
from tests.support.paths import CACHE, ROOT

# Only their jars are used.
PACKAGES = {
    "bigdl": ["bigdl-dllib-spark3==2.4.0", "bigdl-core==2.4.0.dev0"],
    "zoo": ["analytics-zoo==0.11.2", "bigdl==0.13.0"],
}
SHARED = ["pyspark==3.1.3", "jpype1==1.8.1"]
SCALA = "scala-library=2.11.12-5"


def install(library, folder):
    uv = Path(sys.executable).with_name("uv")
    command = [uv, "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*command, "--target", folder, *PACKAGES[library], *SHARED], check=True)
    if library == "zoo" and not (folder / "scala").exists():
        subprocess.run(["apt-get", "download", SCALA], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", *folder.glob("*.deb"), folder / "scala"], check=True)


def record(packages):
    with TemporaryDirectory() as scratch:
        (made := Path(scratch, "made")).mkdir()
        for library in PACKAGES:
            install(library, folder := packages / library)
            command = [sys.executable, "-m", "tests.examples.bigdl_peer", library, folder, made]
            environment = os.environ | {"PYTHONPATH": f"{ROOT}:{folder}"}
            subprocess.run(command, cwd=scratch, env=environment, check=True)
        with tarfile.open(RECORDED, "w:xz", format=tarfile.USTAR_FORMAT, preset=9) as archive:
            for path in sorted(made.iterdir(), key=lambda each: (each.suffix, each.name)):
                entry = tarfile.TarInfo(path.name)
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(entry, file)


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve() if sys.argv[1:] else CACHE / "examples/bigdl")
