"""`modelet check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from modelet.cli.options import DeviceOption, ModelUriOption
from modelet.errors import InvalidSpec

EXAMPLES = (
    "modelet check service.yaml",
    "modelet check service.yaml --model-uri model.onnx --device cpu",
    "modelet check service.yaml --model-uri model.onnx --canary-model-uri next.onnx",
    "git show main:service.yaml > old.yaml && modelet check service.yaml --against old.yaml",
)


def check(
    file: Annotated[Path, Argument(metavar="FILE", help="An InferenceService file.")],
    against: Annotated[
        Path | None,
        Option(metavar="OLD", help="The file that serves now, whose callers must not break."),
    ] = None,
    model_uri: ModelUriOption = None,
    against_model_uri: Annotated[
        str | None, Option(metavar="URI", help="Load this in place of OLD's spec.model.uri.")
    ] = None,
    canary_model_uri: Annotated[
        str | None, Option(metavar="URI", help="Load this in place of spec.canary.model.uri.")
    ] = None,
    replay_uri: Annotated[
        str | None, Option(metavar="URI", help="Read this in place of spec.model.replay.uri.")
    ] = None,
    device: DeviceOption = None,
) -> None:
    """Do all that a pod does before it turns ready, and print the revision.

    A canary is checked after spec.model, and must keep that one's contract.
    """
    from modelet.cli.check.verdict import Candidate, Copy, judge
    from modelet.cli.target import only_service
    from modelet.spec.pod_settings import encode_settings
    from modelet.spec.revision import canary_revision_of, revision_of

    if against_model_uri and not against:
        raise InvalidSpec("--against-model-uri has no effect without --against.")
    service = only_service(file)
    canary, revision = service.as_canary(), revision_of(service)
    if canary_model_uri and not canary:
        raise InvalidSpec(f"--canary-model-uri has no effect, as {file} has no spec.canary.")
    models = [*service.spec.all_models, *(canary.spec.all_models if canary else ())]
    if replay_uri and not any(each.replay for each in models):
        raise InvalidSpec(f"--replay-uri has no effect, as {file} has no spec.model.replay.")
    stable = Copy(service, file, model_uri, "--model-uri")
    old = None
    if against:
        old = Copy(only_service(against), against, against_model_uri, "--against-model-uri")
    encode_settings(service, revision)  # A cluster refuses what a pod cannot be given.
    candidates = [Candidate("Revision", revision, stable, old, "the old file's")]
    if canary:
        own = canary_revision_of(canary, stable=revision)
        encode_settings(canary, own, canary_of=revision)
        copy = Copy(canary, file, canary_model_uri, "--canary-model-uri", "spec.canary.model")
        candidates.append(Candidate("Canary revision", own, copy, stable, "the stable model's"))
    for candidate in candidates:
        print(judge(candidate, device, replay_uri), flush=True)
