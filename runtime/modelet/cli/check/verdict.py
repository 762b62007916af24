"""What a pod would make of a revision, found out with no cluster."""

from dataclasses import dataclass, replace
from pathlib import Path

from modelet.cli.models import find_sources, load
from modelet.cli.target import Target, read_target
from modelet.errors import InvalidSpec, ModelLoadFailed, StartupError, prefixed
from modelet.gate.checks import checks_of
from modelet.gate.contract.derive import contract_of
from modelet.gate.contract.diff import require_compatible
from modelet.gate.contract.record import record_contract
from modelet.gate.contract.schema import Contract
from modelet.serving.catalog import Catalog
from modelet.spec import InferenceService
from modelet.spec.formats import SUPPORT
from modelet.spec.model import Model
from modelet.spec.replay import Replay
from modelet.spec.revision import revision_of
from modelet.spec.uri import FileUri, LocalPath


@dataclass(frozen=True)
class Copy:
    """A service of `file`, and where its model is found on this machine."""

    service: InferenceService
    file: Path
    uri: str | None
    flag: str
    """The one that gives `uri`."""
    path: str = "spec.model"
    """Where the file has the model."""

    def target(self, device: str | None) -> Target:
        return read_target(str(self.file), model_uri=self.uri, device=device, service=self.service)

    def explain(self, error: StartupError) -> str:
        return str(error).replace("--model-uri", self.flag).replace("spec.model", self.path)


@dataclass(frozen=True)
class Candidate:
    title: str
    revision: str
    copy: Copy
    serving: Copy | None
    """Its callers must not break."""
    whose: str
    """What to call `serving`, as the owner of a contract."""


def judge(candidate: Candidate, device: str | None, replay_uri: str | None) -> str:
    """A line that says that it passes. Raises StartupError if it does not."""
    copy, serving, revision = candidate.copy, candidate.serving, candidate.revision
    rollout = copy.service.spec.rollout
    # First, so that the two are never in memory together.
    baseline = _contract(serving) if serving and rollout.guards_contract_from(revision) else None
    try:
        catalog = load(_with_records_at(replay_uri, copy.target(device)), replays=True)
        _require_servable(catalog, copy.service)
        if serving and baseline:
            offered = contract_of(catalog.defaults())
            require_compatible(
                baseline, offered, serving=revision_of(serving.service), revision=revision
            )
    except StartupError as error:
        message = f"{candidate.title} {revision} is refused. {copy.explain(error)}"
        raise type(error)(message) from error

    if baseline:
        about = f"It keeps {candidate.whose} contract."
    elif serving:
        setting = "acceptBreakingRevision" if rollout.check_contract else "checkContract"
        about = f"Its contract was not compared, because of spec.rollout.{setting}."
    else:
        about = "Its contract was not compared, as there is no --against."
    models = (*catalog.versions(), *catalog.pipelines())
    count = sum(len(checks_of(model)) for model in models)
    verdicts = ((each.name, catalog.verdicts.get(each)) for each in models)
    about += "".join(f" {verdict.in_words(name)}" for name, verdict in verdicts if verdict)
    return f"{candidate.title} {revision} passes. Checks run: {count}. {about}"


def _with_records_at(uri: str | None, target: Target) -> Target:
    def moved(model: Model) -> Model:
        if not (uri and model.replay):
            return model
        with prefixed("--replay-uri: ", InvalidSpec):
            replay = Replay.parse(model.replay.as_written() | {"uri": uri})
        if isinstance(source := replay.source, LocalPath | FileUri):
            _require_copy(Path(source.path))
        return model.model_copy(update={"replay": replay})

    return replace(target, models=list(map(moved, target.models)))


def _require_copy(path: Path) -> None:
    """A typo, or a copy without the days' folders, must not pass for no records yet."""
    if not path.exists():
        raise InvalidSpec(f"--replay-uri: There is no {path}.")
    if not path.name.startswith("date=") and any(path.glob("*.jsonl.gz")):
        raise InvalidSpec(f"--replay-uri: Copy the records to {path} with their date= folders.")


def _require_servable(catalog: Catalog, service: InferenceService) -> None:
    for entry in catalog.entries.values():
        # A pod would serve an older version, but whoever asks means the new one.
        if failed := next((each for each in entry.statuses if each.reason), None):
            raise StartupError(
                f"Version {failed.version} of model {entry.name!r} would take no traffic. "
                f"{failed.message}"
            )
    for found in (each.files.format for each in catalog.versions()):
        needed = SUPPORT[found].image
        if needed not in (None, service.spec.required_image) and not service.spec.runtime.image:
            raise ModelLoadFailed(
                f"The model is a {found}, and a pod's image would not be the {needed} one. Set "
                f"spec.model.format to {found}."
            )


def _contract(copy: Copy) -> Contract:
    """As a cluster would have recorded it."""
    try:
        target = copy.target("cpu")
        packed = record_contract(
            find_sources(target), target.tensorflow, pipelines=target.pipelines
        )
        return Contract.unpack(packed)
    except StartupError as error:
        message = f"Cannot load {copy.file}, to compare with. {copy.explain(error)}"
        raise type(error)(message) from error
