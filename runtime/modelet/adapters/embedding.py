"""An object's outputs become one vector."""

import copy
import logging
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from modelet.adapters.base import ModelView, cannot_follow, choose_output, only_row
from modelet.adapters.folder import ModelFolder
from modelet.adapters.python_api import Context
from modelet.adapters.sentence_transformers import SentenceModel, object_at, read_sentence_model
from modelet.adapters.token_inputs import role_by_name
from modelet.errors import InferenceFailed, InvalidRequest, InvalidSignature, listed
from modelet.sentence_steps import MODEL_FILE, MODULES_FILE, Step, further_steps, pooling_modes
from modelet.spec.adapter import EmbeddingOutput, Pooling
from modelet.tensors import Tensor, TensorSpec

logger = logging.getLogger(__name__)

# An export of all of a Sentence Transformers model's steps has this output.
POOLED_OUTPUT = "sentence_embedding"

_EXPORT_WHOLE = (
    "Serve the model's safetensors with --file model.safetensors, or export the whole model, so "
    f"that it has the output {POOLED_OUTPUT!r}"
)

# How the vectors of a text's tokens become one, under Sentence Transformers' names.
MODES_BY_FIELD: dict[Pooling, tuple[str, ...]] = {
    "Mean": ("mean",),
    "Cls": ("cls",),
    "Max": ("max",),
    "LastToken": ("lasttoken",),
    "None": (),
}

# Each is given the tokens to pool, and how many of a prompt went before them.
_MODES: dict[str, Callable[[Tensor, int], Tensor]] = {
    "cls": lambda tokens, _: tokens[0],
    "max": lambda tokens, _: tokens.max(axis=0),
    "mean": lambda tokens, _: tokens.mean(axis=0, dtype=np.float64),
    "mean_sqrt_len_tokens": lambda tokens, _: (
        tokens.sum(axis=0, dtype=np.float64) / np.sqrt(len(tokens))
    ),
    "weightedmean": lambda tokens, before: np.average(
        tokens, axis=0, weights=np.arange(1.0, len(tokens) + 1) + before
    ),
    "lasttoken": lambda tokens, _: tokens[-1],
}


def _read_pooling(folder: ModelFolder, model: SentenceModel) -> tuple[tuple[str, ...], bool]:
    """The modes that the model states, and whether they take in the prompt's tokens."""
    file = next((step.file() for step in model.steps if step.kind == "Pooling"), None)
    if file is None or not (config := folder.settings(file)):
        return (), True
    modes, unknown = pooling_modes(config)
    if unknown:
        raise cannot_follow(f"{file} has {listed(unknown)}")
    return modes, bool(config.get("include_prompt", True))


class EmbeddingWriter:
    def __init__(self, settings: EmbeddingOutput, view: ModelView, *, prompt_tokens: int) -> None:
        self._position = choose_output(view, settings.node, _likely(view, settings.pooling))
        name, node = list(view.outputs.items())[self._position]
        model = read_sentence_model(view.folder, classifies=False)
        stated_modes, includes_prompt = _read_pooling(view.folder, model)
        if model.kind != "SentenceTransformer":
            raise InvalidSignature(
                f"model_type in {MODEL_FILE} is {model.kind!r}, which gives no single vector. "
                "Write a Python adapter for it."
            )
        self._includes_prompt = includes_prompt
        self._skip = 0 if includes_prompt else prompt_tokens
        if settings.pooling == "None" or (not settings.pooling and _is_one_vector(node)):
            self._modes: tuple[str, ...] = ()
            _check_pooled_output(settings, view, model, name, skips_prompt=bool(self._skip))
        else:
            _refuse_steps_beyond_pooling(model, view)
            self._modes = _choose_modes(settings.pooling, stated_modes)
        field = next((key for key, modes in MODES_BY_FIELD.items() if modes == self._modes), None)
        pooling = field or " and ".join(self._modes)
        _check_type(name, node, pooling)

        self._size = _truncated_size(model)
        self._dimensions: int | None = None
        self._comes_normalized = name == POOLED_OUTPUT and _normalizes(view, model)
        # The library cuts a vector after its Normalize step, and so leaves it shorter than 1.
        self._normalizes_first = settings.normalize is None and _normalizes(view, model)
        self._normalizes_last = bool(settings.normalize)
        roles = [role_by_name(each) for each in view.inputs]
        self._mask = roles.index("mask") if "mask" in roles else None

        is_unit = self._normalizes_last or (self._normalizes_first and not self._size)
        self.meaning: dict[str, str | bool] = {
            "pooling": pooling,
            "normalize": is_unit,
            "truncate_dim": str(self._size or "not set"),
        }
        # What no field can say is left to the files.
        normalize = None if self._normalizes_first and self._size else is_unit
        self.settings = EmbeddingOutput.parse(
            {**settings.as_written(), "pooling": field, "normalize": normalize}
        )

    def as_asked(
        self, *, normalize: bool | None, dimensions: int | None, prompt_tokens: int
    ) -> "EmbeddingWriter":
        """For one request. A vector is cut to `dimensions` first, and normalised then."""
        twin = copy.copy(self)
        twin._dimensions = dimensions
        twin._skip = 0 if self._includes_prompt else prompt_tokens
        if twin._skip and not self._modes:
            raise InvalidRequest(
                "This model pools without its prompt, but its graph would pool with it. Name no "
                "prompt, or set spec.model.adapter.output.embedding.pooling."
            )
        if normalize is False and self._comes_normalized:
            raise InvalidRequest(
                f"'normalize' cannot be false, as the model's graph normalises {POOLED_OUTPUT!r} "
                "itself. Leave it out."
            )
        if normalize is not None:
            twin._normalizes_first, twin._normalizes_last = False, normalize
        return twin

    @np.errstate(all="ignore")  # What is not finite stays so, and the reply says it.
    def write(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> Any:
        output = outputs[self._position]
        if self._modes:
            tokens = self._real_tokens(
                only_row(output, ranks=(3,), reader="embedding"), inputs, context
            )
            if len(tokens) <= self._skip:
                raise InvalidRequest("The text has no tokens. Send one that is not blank.")
            pooled = [_MODES[mode](tokens[self._skip :], self._skip) for mode in self._modes]
            vector = np.concatenate(pooled, dtype=np.float64)
        else:
            is_pooled_map = output.shape[2:] == (1, 1)
            row = only_row(output, ranks=(4,) if is_pooled_map else (2,), reader="embedding")
            vector = row.reshape(-1).astype(np.float64)
        vector = (_unit(vector) if self._normalizes_first else vector)[: self._size]
        if self._dimensions and self._dimensions > len(vector):
            raise InvalidRequest(
                f"'dimensions' asks for more than the {len(vector)} that this model gives."
            )
        vector = vector[: self._dimensions]
        if self._normalizes_last:
            vector = _unit(vector)
        return {"embedding": vector.astype(np.promote_types(output.dtype, np.float32))}

    def _real_tokens(self, row: Tensor, inputs: Sequence[Tensor], context: Context) -> Tensor:
        if context.tokens:
            is_real = np.arange(inputs[0].shape[1]) < len(context.tokens.ids)
        elif self._mask is not None:
            is_real = inputs[self._mask].reshape(-1) != 0
        else:
            return row
        if len(is_real) != len(row) or not is_real.any():
            raise InferenceFailed(
                f"Cannot pool {len(row)} vectors by a mask of {len(is_real)} tokens, of which "
                f"{is_real.sum()} are real."
            )
        real: Tensor = row[is_real]
        return real


def _unit(vector: Tensor) -> Tensor:
    return vector / (np.linalg.norm(vector) or 1)


def _is_one_vector(node: TensorSpec) -> bool:
    """A convolutional network leaves its pooled features as [rows, size, 1, 1]."""
    return node.shape is not None and len(node.shape) >= 2 and node.shape[2:] in ((), (1, 1))


def _likely(view: ModelView, pooling: Pooling | None) -> list[str]:
    if pooling in (None, "None") and POOLED_OUTPUT in view.outputs:
        return [POOLED_OUTPUT]
    if pooling == "None":
        return [name for name, node in view.outputs.items() if _is_one_vector(node)]
    return [name for name, node in view.outputs.items() if len(node.shape or ()) == 3]


def _check_type(name: str, node: TensorSpec, pooling: str) -> None:
    fits = _is_one_vector(node) if pooling == "None" else len(node.shape or ()) == 3
    if node.dtype.kind != "f" or not (fits or node.shape is None):
        wanted = "[rows, size]" if pooling == "None" else "[rows, tokens, size]"
        raise InvalidSignature(
            f"with pooling {pooling}, the output {name!r} must be floats of shape {wanted}, but is "
            f"{node}."
        )


def _choose_modes(declared: Pooling | None, stated: tuple[str, ...]) -> tuple[str, ...]:
    if declared is None and not stated:
        raise InvalidSignature(
            "set pooling to Mean, Cls, Max or LastToken, and normalize, as the model's card says. "
            "Its folder does not settle that, and a guess would give wrong answers."
        )
    if declared and stated and MODES_BY_FIELD[declared] != stated:
        logger.warning(
            "The adapter's pooling %s replaces the model's own, %s.", declared, listed(stated)
        )
    return MODES_BY_FIELD[declared] if declared else stated


def _refuse_steps_beyond_pooling(model: SentenceModel, view: ModelView) -> None:
    further = [step.kind for step in model.steps[:1] if step.kind != "Transformer"]
    if further := further + [step.kind for step in further_steps(model.steps)]:
        remedy = (
            f"Remove pooling and node, so that the output {POOLED_OUTPUT!r} is used"
            if POOLED_OUTPUT in view.outputs
            else _EXPORT_WHOLE
        )
        raise InvalidSignature(
            f"{MODULES_FILE} has the step {listed(further)}, which this adapter cannot take. "
            f"{remedy}."
        )
    modalities = object_at(model.transformer, "modality_config", model.transformer_file)
    read = object_at(modalities, "text", model.transformer_file).get("method_output_name")
    if read not in (None, "last_hidden_state") and "token_embeddings" not in view.outputs:
        raise InvalidSignature(
            f"modality_config in {model.transformer_file} pools {read!r}, and not the last hidden "
            f"state. {_EXPORT_WHOLE}."
        )


def _check_pooled_output(
    settings: EmbeddingOutput,
    view: ModelView,
    model: SentenceModel,
    name: str,
    *,
    skips_prompt: bool,
) -> None:
    further = further_steps(model.steps)
    if skips_prompt:
        remedy = (
            f"The step {listed(step.kind for step in further)} needs it pooled in the graph, so "
            "set promptText to '', or serve it as a Python model"
            if further
            else "Set pooling, so that the tokens' vectors are used"
        )
        raise InvalidSignature(
            f"include_prompt is false for this model, but the output {name!r} is pooled with the "
            f"prompt. {remedy}."
        )
    if name == POOLED_OUTPUT:
        return
    if further and not _shows_last_step(view, further[-1], view.outputs[name]):
        raise InvalidSignature(
            f"{MODULES_FILE} has the step {listed(step.kind for step in further)}, and nothing "
            f"shows that the output {name!r} has been through it. {_EXPORT_WHOLE}, or, if it has, "
            f"take the step out of {MODULES_FILE}."
        )
    is_pooled_apart = any(step.kind == "Pooling" for step in model.steps)
    if name == "pooler_output" and is_pooled_apart and not (settings.node or settings.pooling):
        raise InvalidSignature(
            f"{name!r} is not the result of the step 'Pooling' in {MODULES_FILE}. Export the model "
            "with the output 'last_hidden_state'."
        )


def _shows_last_step(view: ModelView, step: Step, node: TensorSpec) -> bool:
    dense = view.folder.settings(step.file()) if step.kind == "Dense" else {}
    size = node.shape[1] if node.shape and len(node.shape) > 1 else None
    return size is not None and dense.get("in_features") != dense.get("out_features") == size


def _normalizes(view: ModelView, model: SentenceModel) -> bool:
    """At the end. One that a Dense follows leaves a vector of any length."""
    last = takewhile(lambda step: step.kind in ("Normalize", "Dropout"), reversed(model.steps))
    configs = [view.folder.settings(step.file()) for step in last if step.kind == "Normalize"]
    keys = ("module_input_name", "module_output_name")
    return any(all(each.get(key) in (None, POOLED_OUTPUT) for key in keys) for each in configs)


def _truncated_size(model: SentenceModel) -> int | None:
    size = model.settings.get("truncate_dim")
    if size is not None and (type(size) is not int or size < 1):
        raise InvalidSignature(f"truncate_dim in {MODEL_FILE} must be a whole number above 0.")
    return size
