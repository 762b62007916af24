"""Triton's `ensemble_scheduling`, as a pipeline. There, steps meet through named tensors."""

import re
from typing import Any

from modelet.errors import InvalidSpec, listed
from modelet.spec.pipeline import REQUEST, Pipeline

_LATEST = -1


def is_ensemble(config: Any) -> bool:
    return bool(config.platform == "ensemble" or config.HasField("ensemble_scheduling"))


def read_ensemble(config: Any) -> Pipeline:
    """`config` is a `ModelConfig`. Raises InvalidSpec."""
    steps = config.ensemble_scheduling.step
    if config.platform != "ensemble" or config.backend or not (steps and config.output):
        raise InvalidSpec(
            "an ensemble needs the platform 'ensemble', no backend, its inputs and outputs, and "
            "steps in ensemble_scheduling."
        )
    named = dict(zip(_step_names(steps), steps, strict=True))
    sources = {each.name: f"{REQUEST}.{each.name}" for each in config.input}
    for name, step in named.items():
        for output, tensor in sorted(step.output_map.items()):
            if tensor in sources:
                raise InvalidSpec(
                    f"the tensor {tensor!r} is both {sources[tensor]} and {name}.{output}. Rename "
                    "one."
                )
            sources[tensor] = f"{name}.{output}"

    unread = dict.fromkeys(sources)

    def link(name: str, tensor: str, reader: str) -> dict[str, str]:
        if tensor not in sources:
            raise InvalidSpec(
                f"{reader} reads the tensor {tensor!r}, but the inputs and the steps' output_map "
                f"give only {listed(sources)}."
            )
        unread.pop(tensor, None)
        return {"name": name, "from": sources[tensor]}

    document = {
        "name": "ensemble",  # It is served under the name of its folder.
        "steps": [
            {
                "name": name,
                "model": step.model_name,
                **({} if step.model_version == _LATEST else {"version": step.model_version}),
                "inputs": [
                    link(own, tensor, f"step {name!r}")
                    for own, tensor in sorted(step.input_map.items())
                ],
            }
            for name, step in named.items()
        ],
        "outputs": [link(each.name, each.name, "an output") for each in config.output],
    }
    if unread:
        raise InvalidSpec(f"nothing reads the tensor {listed(unread)}. Use it, or remove it.")
    return Pipeline.parse(document)


def _step_names(steps: Any) -> list[str]:
    """Triton's steps have none, so each goes by its model's, and by its number if that is taken."""
    names = [REQUEST]
    for number, step in enumerate(steps, 1):
        name = re.sub("[^A-Za-z0-9_-]", "_", step.model_name)[:56] or "step"
        names.append(f"{name}-{number}" if name in names else name)
    return names[1:]
