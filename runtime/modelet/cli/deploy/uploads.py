"""What the ways of uploading a model share: names that follow the content, and cleaning up.

An upload is never changed once it is whole. Other bytes get another name, so a revision that
serves keeps its files, and the same bytes are not sent twice. Each kind has a `uri`, a `digest`, a
`holder` (the cluster's object, as KIND/NAME), and a `send` that returns once it is whole.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from modelet.cli.deploy.kubectl import SERVICES, DeployFailed, Kubectl, Manifest, say
from modelet.cli.deploy.package import Package
from modelet.cli.names import resource_name
from modelet.errors import InvalidSpec
from modelet.spec.group import API_VERSION, GROUP, KIND, REVISION_LABEL
from modelet.spec.uri import BucketUri, ClaimUri, ConfigMapUri, parse_uri

# Not the label above, by which the operator finds its own objects.
UPLOAD_LABEL = f"{GROUP}/uploaded-for"


def upload_name(service: str, *content: object) -> str:
    fingerprint = hashlib.sha256(
        json.dumps([service, *content], sort_keys=True).encode()
    ).hexdigest()
    return f"{resource_name(service)[:40].rstrip('-')}-upload-{fingerprint[:10]}"


def upload_metadata(name: str, resource: Manifest) -> Manifest:
    return {"name": name, "labels": {UPLOAD_LABEL: resource["metadata"]["name"]}}


def models_of(spec: Manifest) -> list[Manifest]:
    """The canary's comes last."""
    stable = spec.get("models") or [spec["model"]]
    return [*stable, spec["canary"]["model"]] if "canary" in spec else stable


def holders_of(spec: Manifest) -> list[str]:
    """The objects of the cluster that have its models, as KIND/NAME."""
    kinds = {ClaimUri: "persistentvolumeclaim", ConfigMapUri: "configmap"}
    sources = (parse_uri(model["uri"]) for model in models_of(spec))
    held = (each for each in sources if isinstance(each, ClaimUri | ConfigMapUri))
    return [f"{kinds[type(each)]}/{each.name}" for each in held]


def adopt(kubectl: Kubectl, holders: Iterable[str | None], stored: Manifest) -> None:
    """Deleting the service then deletes them."""
    metadata = stored["metadata"]
    owner = {"apiVersion": API_VERSION, "kind": KIND, "name": metadata["name"]}
    patch = {"metadata": {"ownerReferences": [owner | {"uid": metadata["uid"]}]}}
    for holder in filter(None, holders):
        kubectl.run("patch", holder, "--type=merge", f"--patch={json.dumps(patch)}")


def revision_records(kubectl: Kubectl, selector: str) -> Iterator[tuple[Manifest, Manifest]]:
    """The labels of each revision's ConfigMap, and what the operator has recorded there."""
    for found in kubectl.find("configmaps", f"--selector={selector}"):
        try:
            record = json.loads(found["data"]["revision.json"])
        except (KeyError, ValueError) as error:
            raise DeployFailed(
                f"The ConfigMap {found['metadata']['name']} is damaged. Delete it, and the "
                "operator makes it anew if it is needed."
            ) from error
        yield found["metadata"]["labels"], record


def prune(kubectl: Kubectl, service: str, *, keep: Iterable[str]) -> None:
    """Deletes the service's uploads that no revision mounts. Those in the history still do."""
    needed = set(keep)
    for _, record in revision_records(kubectl, REVISION_LABEL):
        for volume in record["template"]["spec"].get("volumes", []):
            match volume:
                case {"configMap": {"name": name}}:
                    needed.add(f"configmap/{name}")
                case {"persistentVolumeClaim": {"claimName": name}}:
                    needed.add(f"persistentvolumeclaim/{name}")
    # The last two are what a killed upload leaves behind.
    kinds = f"configmaps,persistentvolumeclaims,pods,{SERVICES}"
    selector = f"{UPLOAD_LABEL}={service}"
    present = kubectl.run("get", kinds, f"--selector={selector}", "--output=name").split()
    if unused := [name for name in present if name not in needed]:
        kubectl.delete(*unused)
        say(f"Deleted earlier uploads that no revision uses: {', '.join(unused)}")


@dataclass(frozen=True)
class StoreUpload:
    """`--to`: a model goes into a folder of its own in the user's bucket.

    No revision names it until it is whole. It is the user's to delete.
    """

    package: Package
    folder: str
    holder = None

    @property
    def digest(self) -> str:
        return self.package.digest

    @property
    def uri(self) -> str:
        fingerprint = self.digest.removeprefix("sha256:")[:16]
        return f"{self.folder.rstrip('/')}/{fingerprint}/{self.package.name}"

    def send(self, kubectl: Kubectl, resource: Manifest) -> None:
        from modelet.storage.stores.buckets.upload import upload

        upload(self.package.root, self.uri)


def require_bucket(folder: str) -> None:
    try:
        is_bucket = isinstance(parse_uri(folder), BucketUri)
    except ValueError as error:
        raise InvalidSpec(f"--to {folder}: {error}.") from error
    if not is_bucket:
        raise InvalidSpec(f"--to takes a folder under s3://, gs:// or az://, and not {folder}.")
