"""KServe's two kinds of canary.

`spec.canary` names both models. With `canaryTrafficPercent` a file names only the new one, and the
stable one is an earlier revision, which the user must supply.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.fields import Field
from modelet.cli.migrate.kserve_mode import Mode, stated_mode
from modelet.cli.migrate.kserve_model import Predictor, translate_uri
from modelet.errors import InvalidSpec, prefixed
from modelet.spec.normalize import as_stored

Service = dict[str, Any]
Earlier = Service | str | None
"""The service as it was before its canary, or only the URI that it had."""

_ALIKE = "A canary and the stable model have the same pods and scaling, those of spec.predictor."
_NO_STABLE = (
    "canaryTrafficPercent gives the file's model only a share of the requests. The rest go to an "
    "earlier revision, whose model the file does not name. Pass that one's URI as --stable-uri, or "
    "put the earlier manifest before this one in the input. To give the file's model all requests, "
    "remove canaryTrafficPercent."
)


@dataclass(frozen=True)
class Split:
    stable: Predictor
    canary: Predictor | None = None
    percent: int = 0
    earlier: Field = field(default_factory=lambda: Field(None))
    """The predictor of an earlier manifest, whose omissions are listed too."""
    choices: Sequence[str] = ()

    @property
    def schemes(self) -> list[str]:
        return [each.scheme for each in (self.stable, self.canary) if each]

    def start_draft(self, name: str) -> Draft:
        """Raises InvalidSpec."""
        spec: dict[str, Any] = {"model": {"uri": self.stable.uri}}
        if self.canary:
            spec["canary"] = {"percent": self.percent, "model": {"uri": self.canary.uri}}
            if len({self.stable.azure_account, self.canary.azure_account} - {None}) > 1:
                raise InvalidSpec("its two models are in different Azure accounts. Use one.")
        draft = Draft(name, spec)
        draft.choices += self.choices
        self.stable.carry(draft, "spec.model")
        if self.canary:
            self.canary.carry(draft, "spec.canary.model")
        return draft

    def tick_off_shared(self, own: Predictor) -> None:
        """Only its model is taken from the predictor that is not the service's `own`."""
        for each in (self.stable, self.canary):
            if each and each.fields is not own.fields:
                _tick_off_equal(each.fields, own.fields)


def with_earlier(
    services: Sequence[Service], stable_uri: str | None
) -> list[tuple[Service, Earlier]]:
    """A manifest that only supplies a later one's stable model is no service of its own."""
    pairs: list[tuple[Service, Earlier]] = []
    rolled_out: dict[str, Service] = {}
    for service in services:
        metadata = Field(service)["metadata"]
        key = f"{metadata['namespace'].text}/{metadata['name'].text}"
        if _is_split(Field(service)):
            pairs = [pair for pair in pairs if pair[0] is not rolled_out.get(key)]
            pairs.append((service, rolled_out.get(key)))
        else:
            rolled_out[key] = service
            pairs.append((service, None))
    if stable_uri is None:
        return pairs
    lacking = [each for each, earlier in pairs if _is_split(Field(each)) and not earlier]
    if len(lacking) != 1:
        raise InvalidSpec(
            "--stable-uri is for one service that has canaryTrafficPercent below 100 and no "
            f"earlier manifest, and the input has {len(lacking)} of those."
        )
    return [(each, stable_uri if each is lacking[0] else earlier) for each, earlier in pairs]


def find_split(document: Field, own: Predictor, earlier: Earlier) -> Split:
    """Raises InvalidSpec rather than give a canary more than its share."""
    percent = own.fields["canaryTrafficPercent"]
    if canaries := document["spec"]["canary"].elements():
        percent.omit("spec.canary splits the requests.")
        return _listed_canary(own, *canaries)
    if not _is_split(document):
        percent.accept()
        return Split(own)
    # Whoever names a stable URI wants a canary, whatever KServe made of the file.
    if stated_mode(document) not in (None, Mode.KNATIVE) and not isinstance(earlier, str):
        percent.omit("KServe ignores it without Knative, so this model had all requests.")
        return Split(own)
    if earlier is None:
        if not _latest_has_all(document["status"]["components"]["predictor"]["traffic"]):
            raise InvalidSpec(_NO_STABLE)
        percent.omit("The status shows no earlier revision, so this model had all requests.")
        return Split(own)
    if (share := percent.take_number(0, 100)) is None:
        raise InvalidSpec("its canaryTrafficPercent is not a whole number from 0 to 100.")
    with prefixed("for its stable model, ", InvalidSpec):
        return _beside_earlier(own, int(share), earlier)


def _is_split(document: Field) -> bool:
    percent = document["spec"]["predictor"]["canaryTrafficPercent"]
    return percent.value not in (None, 100, "100") and not document["spec"]["canary"].value


def _latest_has_all(traffic: Field) -> bool:
    """As when a service is created with a canary."""
    shares = [(each["latestRevision"].value, each["percent"].value) for each in traffic.elements()]
    return shares == [(True, 100)]


def _beside_earlier(own: Predictor, percent: int, earlier: Service | str) -> Split:
    if isinstance(earlier, str):
        uri, account = translate_uri(earlier)
        choice = "The stable model has the URI that you gave, and the canary's other settings."
        stable = replace(own, uri=uri, azure_account=account, tasks=[])
        return Split(stable, own, percent, choices=[choice])
    fields = Field(as_stored(earlier), "EARLIER")["spec"]["predictor"]
    fields["canaryTrafficPercent"].accept()
    choice = "The stable model is that of the earlier manifest. All else is from the later one."
    return Split(Predictor.read(fields), own, percent, fields, [choice])


def _listed_canary(own: Predictor, first: Field, *others: Field) -> Split:
    for other in others:
        other.omit("A service has one canary, so this one's share goes to the stable model.")
    try:
        canary = Predictor.read(first["predictor"])
        if (percent := first["trafficPercent"].take_number(0, 100)) is None:
            raise InvalidSpec("its trafficPercent is not a whole number from 0 to 100.")
    except InvalidSpec as error:
        first.omit(f"Its share goes to the stable model, as {error}")
        return Split(own)
    for each in (own, canary):
        each.fields["name"].omit("Revisions are named by their hashes.")
    return Split(own, canary, int(percent))


def _tick_off_equal(theirs: Field, ours: Field) -> None:
    """Where they agree, the decision on ours is that on both."""
    if theirs.value == ours.value:
        theirs.accept()
    elif isinstance(theirs.value, dict) and isinstance(ours.value, dict):
        for key, entry in theirs.entries().items():
            _tick_off_equal(entry, Field(ours.value.get(key)))
    else:
        theirs.omit_rest(_ALIKE)
