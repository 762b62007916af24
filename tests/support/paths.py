"""Places in the checkout."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "charts" / "modelet"
IRIS = ROOT / "examples" / "iris"
# Downloads and builds that outlive a test run. It is always safe to delete.
CACHE = ROOT / ".cache"
# Other libraries' files, with their answers. Tests that need them are skipped without them.
OTHER_FORMATS = ROOT.parent / "shared" / "models" / "other-formats"
