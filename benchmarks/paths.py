"""Where the benchmark keeps things. Git ignores all of CACHE."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache" / "bench"
MODELS = CACHE / "models"
PEERS = CACHE / "peers"
RESULTS = CACHE / "results"
SCRATCH = CACHE / "scratch"
