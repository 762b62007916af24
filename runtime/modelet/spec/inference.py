"""`spec.model.inference`: how requests are queued, merged and run."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from modelet.spec.base import Schema, cel

_BALANCE_NEEDS_IN_PLACE = "loadBalance has no effect unless mode is InPlace"
_MERGING_NEEDS_BATCHED = "merging: Always needs mode Batched, as no other mode merges requests"


class Inference(Schema):
    """How requests are queued, merged and run."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "!has(self.loadBalance) || (has(self.mode) && self.mode == 'InPlace')",
                _BALANCE_NEEDS_IN_PLACE,
            ),
            (
                "!(has(self.merging) && self.merging == 'Always')"
                " || !has(self.mode) || self.mode == 'Batched'",
                _MERGING_NEEDS_BATCHED,
            ),
        )
    )

    mode: Literal["Batched", "Sequential", "InPlace"] = Field(
        "Batched",
        description="Batched (default): a free worker takes the oldest request, and merges into it "
        "the others that wait. Sequential: each request runs alone, on the next free worker. "
        "InPlace: each runs alone, on the worker that loadBalance picks.",
    )
    load_balance: Literal["FIFO", "RoundRobin"] | None = Field(
        None,
        description="For InPlace. FIFO (default) takes the first worker that is free. RoundRobin "
        "takes the workers in turn, and waits for that one even if another is free.",
    )
    workers: int | None = Field(
        None,
        ge=1,
        le=256,
        description="How many runs may go on at once. Workers share one copy of the weights for "
        "each device. Default: one for each GPU, or what fits the CPU quota.",
    )
    threads_per_worker: int | None = Field(
        None,
        ge=1,
        le=256,
        description="Threads that work on one run. More shorten a run, while more workers serve "
        "more callers. Default: the CPU quota, shared out among the workers.",
    )
    merging: Literal["Auto", "Always", "Never"] = Field(
        "Auto",
        description="Whether requests may be merged, and large ones split. Auto (default): where "
        "the model's rows are proven independent. Always: on your word that they are; if they are "
        "not, answers change with other callers' rows. Never: each request runs whole and alone.",
    )
    max_batch_size: int = Field(
        64,
        ge=1,
        description="The most rows in a run: requests are merged up to it, and split down to it. "
        "Larger batches raise throughput, and take more memory and time. Default: 64, though a "
        "slow model's batches end sooner, and a tiny model splits a request into up to 1,024 rows "
        "a run.",
    )
    max_queue_size: int = Field(
        1024,
        ge=1,
        description="The most requests that may wait; more are refused at once. A longer queue "
        "absorbs bursts, at the cost of memory and latency. Default: 1024.",
    )
    timeout_seconds: float = Field(
        30,
        gt=0,
        le=3600,
        description="How long a request may wait and run before it is failed. Default: 30.",
    )
    allow_tf32: bool = Field(
        False,
        alias="allowTF32",
        description="Let a GPU compute float32 with a 10-bit mantissa, which is faster and changes "
        "answers in about the third digit. Needs spec.gpu. Default: false.",
    )

    @property
    def why_not_merged(self) -> str | None:
        """What in these settings keeps callers apart, whatever the model."""
        if self.mode != "Batched":
            return f"spec.model.inference.mode is {self.mode}"
        if self.merging == "Never":
            return "spec.model.inference.merging is Never"
        return "spec.model.inference.maxBatchSize is 1" if self.max_batch_size == 1 else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.load_balance and self.mode != "InPlace":
            raise ValueError(_BALANCE_NEEDS_IN_PLACE)
        if self.merging == "Always" and self.mode != "Batched":
            raise ValueError(_MERGING_NEEDS_BATCHED)
        return self
