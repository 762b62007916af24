"""Installs wheels with uv, beside what the image has."""

import logging
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from importlib.metadata import distributions, requires, version
from pathlib import Path
from typing import NamedTuple

from modelet.errors import PackagesNotInstalled, listed
from modelet.packages import index
from modelet.packages.installed import Packages, unpack_versions
from modelet.spec.packages import name_in
from modelet.storage.cache import Cache
from modelet.storage.stores.ca_bundle import UNTRUSTED

logger = logging.getLogger(__name__)

# What Modelet's own code imports in a worker process. The rest is the server's, which never sees
# the packages, so they may bring any version of that.
_WORKERS_IMPORT = {
    *("ml-dtypes", "numpy", "onnx", "onnxruntime", "orjson", "protobuf", "pydantic"),
    *("pysimdjson", "pyyaml"),
}
_LONGEST_CAUSE = 1200


class _Present(NamedTuple):
    """A package of the image, or of the laptop's environment."""

    name: str
    version: str
    metadata: str


class _Unresolved(PackagesNotInstalled):
    """The index answered, and has no wheels that fit."""


def install(wanted: Sequence[str], cache: Cache, pinned: str | None = None) -> Packages:
    """`pinned` is what `Packages.pack` gave. It is followed while the index still has it."""
    with cache.writing("spec.runtime.packages"):
        if pinned is not None:
            try:
                return _cached(unpack_versions(pinned), cache, is_exact=True)
            except _Unresolved as error:
                logger.warning("Resolving anew, as the pinned packages cannot be had. %s", error)
        return _cached(sorted(set(wanted)), cache, is_exact=False)


def _cached(wanted: list[str], cache: Cache, *, is_exact: bool) -> Packages:
    present = _present()

    def fill(folder: Path) -> None:
        logger.info("Installing %s.", listed(wanted))
        stand_ins = [] if is_exact else [_stand_in(folder, each) for each in present]
        if wanted:
            with cache.workspace() as work:
                _run_uv(wanted, folder, work.path, is_exact=is_exact)
        for each in stand_ins:
            shutil.rmtree(each, ignore_errors=True)  # uv has removed those that it replaced.
        _remove_backports(folder)

    image = sorted((each.name, each.version) for each in present)
    python = [sys.implementation.cache_tag, sysconfig.get_platform()]
    key = ["packages", wanted, is_exact, image, python, index.index_identity()]
    packages = Packages.in_folder(cache.folder(key, fill))
    logger.info("Worker processes get these packages: %s.", ", ".join(packages.versions) or "none")
    return packages


def _present() -> list[_Present]:
    """The first of a name is the one that is imported."""
    found: dict[str, _Present] = {}
    for each in distributions():
        text = each.read_text("METADATA") or each.read_text("PKG-INFO") or ""
        headers = text.partition("\n\n")[0]
        fields = dict(re.findall(r"^(Name|Version): *(\S+)", headers, re.MULTILINE))
        if len(fields) == 2:
            name = name_in(fields["Name"])
            found.setdefault(name, _Present(name, fields["Version"], text))
    return [*found.values()]


def _stand_in(folder: Path, present: _Present) -> Path:
    """Its metadata alone, so that uv takes it for installed, and keeps it if it fits."""
    place = folder / f"{present.name.replace('-', '_')}-{present.version}.dist-info"
    place.mkdir()
    (place / "METADATA").write_text(present.metadata, "utf-8")
    (place / "RECORD").write_text(f"{place.name}/METADATA,,\n{place.name}/RECORD,,\n")
    return place


def _remove_backports(folder: Path) -> None:
    """Old packages bring such as `dataclasses`, which from here would hide Python's own."""
    for entry in list(folder.iterdir()):
        if entry.name.removesuffix(".py") in sys.stdlib_module_names:
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()


def _run_uv(wanted: list[str], folder: Path, scratch: Path, *, is_exact: bool) -> None:
    from uv import find_uv_bin

    needs = [each for each in requires("modelet") or () if name_in(each) in _WORKERS_IMPORT]
    needs.append(f"modelet=={version('modelet')}")
    (scratch / "needs.txt").write_text("\n".join(needs))
    command = [
        *(find_uv_bin(), "pip", "install", "--quiet", "--color=never", "--compile-bytecode"),
        # Building a package from source would run its code.
        "--only-binary=:all:",
        *(f"--python={sys.executable}", f"--target={folder}", f"--cache-dir={scratch / 'uv'}"),
        *(["--no-deps"] if is_exact else ["--constraints", (scratch / "needs.txt").as_uri()]),
        *index.index_options(),
        *wanted,
    ]
    # From the root, or uv would follow the settings of any project that it finds itself in.
    variables = index.uv_variables(scratch) | {"UV_NO_WRAP": "1"}
    done = subprocess.run(
        command, cwd="/", env=variables, input="", capture_output=True, errors="replace"
    )
    if done.returncode:
        raise _explain(done.stderr or f"uv ended with status {done.returncode}", wanted, needs)


def _explain(output: str, wanted: list[str], needs: list[str]) -> PackagesNotInstalled:
    words = re.sub(r"[^ -~]|error:|cause:|Caused by:", " ", index.without_secrets(output)).split()
    cause = " ".join(words)[:_LONGEST_CAUSE].rstrip(".")
    start = f"Cannot install spec.runtime.packages ({listed(wanted, limit=5)}): {cause}."
    if "No solution found" not in cause:
        remedy = (
            "Check UV_DEFAULT_INDEX, which in a cluster goes in spec.pod.env. With no index to "
            "reach, build the packages into an image, and name that in spec.runtime.image."
        )
        return PackagesNotInstalled(f"{start} {UNTRUSTED if 'certificate' in cause else remedy}")
    if own := [each for each in needs if re.search(rf"(?<![-\w]){name_in(each)}[<>=]", cause)]:
        start += f" Modelet's worker processes themselves need {' and '.join(own)}."
    return _Unresolved(
        f"{start} Check the names and versions. Each package needs a wheel for Python "
        f"{platform.python_version()} on {sysconfig.get_platform()}."
    )
