"""Building the real images with no container engine and no registry to pull a base from.

`.ci/run` starts this before there is a `.venv`, so it needs only the standard library.
"""

import hashlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.commands import run
from tests.support.paths import ROOT

# The release that the Containerfiles' default base holds.
BOOTSTRAP = ("mmdebstrap", "--variant=apt", "trixie")
# These are built side by side. The images of one entry share layers, so they go in turn.
_IMAGES = ("runtime-tensorflow", "runtime runtime-tabular", "operator")


def build_images(checkout=ROOT, images=_IMAGES) -> dict[str, str]:
    """Fills Buildah's store, and gives the variables that have `make install` build on it."""
    settings = {"ENGINE": "buildah", "BASE": _debian_base(), "BUILDAH_ISOLATION": "chroot"}
    variables = [f"{name}={value}" for name, value in settings.items()]

    def build(image, *flags):
        run("make", "-C", checkout, "images", f"IMAGES={image}", *variables, *flags, timeout=1800)

    # The stages that they share come first, or each would make its own.
    build("operator", f"BUILD_FLAGS={os.environ.get('BUILD_FLAGS', '')} --target=package")
    with ThreadPoolExecutor() as threads:
        list(threads.map(build, images))
    return settings


def image_of_files(name: str, source: Path, *settings: str) -> None:
    """Make an image that holds only `source`: a file, or the contents of a tar archive."""
    container = run("buildah", "from", "scratch").stdout.strip()
    run("buildah", "add", container, source, "/")
    run("buildah", "config", *settings, container)
    run("buildah", "commit", "--rm", container, name)


def _debian_base() -> str:
    recipe = hashlib.sha256(" ".join(BOOTSTRAP).encode()).hexdigest()[:12]
    name = f"localhost/modelet/debian:{recipe}"
    if run("buildah", "inspect", "--type=image", name, check=False).returncode != 0:
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, "debian.tar")
            run(*BOOTSTRAP, archive, timeout=600)
            image_of_files(name, archive, "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin")
    return name


if __name__ == "__main__":
    build_images()
