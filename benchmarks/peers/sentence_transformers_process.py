"""FOLDER KIND: the library with no server. It answers each line of input with one of output."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer


def main(folder: str, kind: str) -> None:
    torch.set_num_threads(1)
    run: Callable[..., Any]
    if kind == "reranking":
        run = partial(CrossEncoder(folder, device="cpu").predict, activation_fn=torch.nn.Sigmoid())
    else:
        run = SentenceTransformer(folder, device="cpu").encode
    for line in sys.stdin:
        order = json.loads(line)
        began, cpu_began = time.perf_counter(), time.process_time()
        results = [run(items, batch_size=order["batch"]) for items in order["calls"]]
        times = {
            "seconds": time.perf_counter() - began,
            "cpu_seconds": time.process_time() - cpu_began,
        }
        answers = [row.tolist() for result in results for row in result]
        print(json.dumps(times | {"answers": answers}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
