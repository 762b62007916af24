"""`--to`: a model goes into a folder of its own in the user's bucket."""

from dataclasses import dataclass

from modelet.cli.deploy.kubectl import Kubectl, Manifest
from modelet.cli.deploy.package import Package
from modelet.errors import InvalidSpec
from modelet.spec.uri import BucketUri, parse_uri


@dataclass(frozen=True)
class StoreUpload:
    """No revision names it until it is whole. It is the user's to delete."""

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
