"""The two models, and the texts that every server is sent."""

import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download

from benchmarks.environments import peer_python
from benchmarks.paths import MODELS

CALLERS, REQUESTS, TEXTS_PER_REQUEST = 4, 8, 16
# Log-normal, as the lengths of real passages are. With a query, the longest still fits MiniLM.
_MEDIAN_WORDS, _SPREAD, _FEWEST_WORDS, _MOST_WORDS = 48, 0.8, 4, 240
_QUERY_WORDS = 8
_FILES = ["*.json", "*.txt", "model.safetensors"]


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    repository: str
    revision: str

    @property
    def folder(self) -> Path:
        return MODELS / self.name

    @property
    def exported(self) -> Path:
        """For Infinity's ONNX engine, which cannot read safetensors."""
        return MODELS / f"{self.name}-onnx"

    def download(self) -> None:
        snapshot_download(
            self.repository, revision=self.revision, local_dir=self.folder, allow_patterns=_FILES
        )

    def export(self) -> None:
        if not (self.exported / "model.onnx").exists():
            program = peer_python("infinity").with_name("optimum-cli")
            flags = [
                f"--model={self.folder}",
                "--task=feature-extraction",
                "--library=transformers",
            ]
            subprocess.run([program, "export", "onnx", *flags, self.exported], check=True)

    @cached_property
    def requests(self) -> list[dict[str, Any]]:
        """Each word is one token, drawn from the model's vocabulary."""
        vocabulary = (self.folder / "vocab.txt").read_text("utf-8").split()
        words = [word for word in vocabulary if word.isascii() and word.isalpha()][:10_000]
        random = np.random.default_rng(0)
        drawn = random.lognormal(np.log(_MEDIAN_WORDS), _SPREAD, (REQUESTS, TEXTS_PER_REQUEST))

        def text(length: int) -> str:
            return " ".join(words[at] for at in random.integers(len(words), size=length))

        lists = [[*map(text, row)] for row in drawn.clip(_FEWEST_WORDS, _MOST_WORDS).astype(int)]
        if self is RERANKING:
            return [{"query": text(_QUERY_WORDS), "documents": texts} for texts in lists]
        return [{"input": texts, "encoding_format": "base64"} for texts in lists]


EMBEDDING = Workload(
    "embedding",
    "Embeddings",
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
)
RERANKING = Workload(
    "reranking",
    "Reranking",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "233902d25c440f23af6f7d6e94d2946bac0bee0a",
)
WORKLOADS = (EMBEDDING, RERANKING)
