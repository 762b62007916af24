"""Installs each peer in an environment of its own, as their pins clash."""

import subprocess
import sys
from pathlib import Path

from benchmarks.errors import SetupError
from benchmarks.paths import PEERS, ROOT

_UV = Path(sys.executable).with_name("uv")


def peer_python(peer: str) -> Path:
    return PEERS / peer / "bin" / "python"


def ensure_installed(peer: str) -> None:
    """Installs on first use, and again whenever the pins or our Python change."""
    pins = ROOT / "requirements" / f"peer-{peer}.txt"
    stamp, wanted = PEERS / peer / "installed", f"{sys.version}\n{pins.read_text()}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {peer}", flush=True)
    try:
        _uv("venv", "--clear", "--python", sys.executable, PEERS / peer)
        if "\ntorch==" in wanted:
            # The pins leave out CUDA, so that pip may take a CPU build where it is offered one.
            pip = [sys.executable, "-m", "pip", "--quiet", "--python", str(peer_python(peer))]
            subprocess.run([*pip, "install", "--requirement", pins], check=True)
        else:
            _uv("pip", "install", "--python", peer_python(peer), "--no-deps", "--requirement", pins)
    except subprocess.CalledProcessError as error:
        raise SetupError(
            f"{peer} could not be installed. Try Python 3.11 on x86-64, "
            "or leave it out with --servers."
        ) from error
    stamp.write_text(wanted)


def installed_version(python: Path, package: str) -> str:
    program = f"from importlib.metadata import version; print(version({package!r}))"
    return subprocess.check_output([python, "-c", program], text=True).strip()


def _uv(*arguments: str | Path) -> None:
    subprocess.run([_UV, "--quiet", *arguments], check=True)
