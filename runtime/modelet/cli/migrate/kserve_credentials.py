"""Logins to a model's store. KServe's controller reads them from Secrets, and ours reads none.

Only the names of a Secret's keys are ever looked at, and never their values.
"""

import re
from collections.abc import Sequence
from itertools import filterfalse

from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.fields import Field
from modelet.errors import listed

_S3 = "serving.kserve.io/s3-"
# By the URI's scheme, the keys that mark a Secret as one for that store.
_KEYS = {
    "s3": "AWS_|aws",
    "gs": r"gcloud-application-credentials\.json",
    "az": "AZURE_|AZ_",
    "hf": "HF_TOKEN",
    "http": "headers",
    "https": "headers",
}
_CA_BUNDLE_KEY = "cabundle.crt"
_TRUE, _FALSE = ("1", "true"), ("0", "false")
_FETCH_MORE = "Import `kubectl get isvc,serviceaccounts,secrets -o yaml` to have that done."


def carry_credentials(
    draft: Draft, document: Field, model: Field, beside: Sequence[Field], *, schemes: Sequence[str]
) -> None:
    """`schemes` are those of the stable model's URI and the canary's."""
    scheme, *other_schemes = sorted(dict.fromkeys(schemes), key=_is_without_login)
    for other in filterfalse(_is_without_login, other_schemes):
        draft.tasks.append(
            f"A service has one Secret for its stores, and only that for {scheme}:// was looked "
            f"for. If the canary's {other}:// needs a login, add its keys to that Secret."
        )
    namespace = document["metadata"]["namespace"].value

    def find(kind: str, name: str) -> Field:
        for each in beside:
            theirs = each["metadata"]["namespace"].value
            is_near = None in (namespace, theirs) or theirs == namespace
            if (each["kind"].value, each["metadata"]["name"].value) == (kind, name) and is_near:
                return each
        return Field(None)

    for field in (model["storage"]["key"], *model["storage"]["parameters"].entries().values()):
        field.omit(
            "Modelet does not read the Secret storage-config. Put the entry's keys in a Secret of "
            "their own, as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL and "
            "AWS_REGION, and name that in spec.storage.secretName."
        )
    annotated = document["metadata"]["annotations"]["serving.kserve.io/storageSecretName"]
    if scheme not in _KEYS:
        annotated.omit("This URI needs no login.")
        return

    account_name = document["spec"]["predictor"]["serviceAccountName"].text
    account = find("ServiceAccount", account_name or "default")
    mentions = (
        [annotated] if annotated else [each["name"] for each in account["secrets"].elements()]
    )
    secrets = {mention: find("Secret", mention.text) for mention in mentions}
    # One that is not in the input may be the right one, but one that is known to be comes first.
    fitting = [name for name, secret in secrets.items() if _has_key(secret, _KEYS[scheme])]
    fitting += [name for name, secret in secrets.items() if not secret]
    if fitting:
        _carry_secret(draft, fitting, secrets[fitting[0]], scheme)
    elif account_name and not account:
        draft.tasks.append(
            f"If the service account {account_name!r} lists the store's Secret, name that in "
            f"spec.storage.secretName. {_FETCH_MORE}"
        )
    elif scheme in ("s3", "gs") and not (account_name or model["storage"]["key"]):
        variable = "AWS_SKIP_SIGNATURE" if scheme == "s3" else "GOOGLE_SKIP_SIGNATURE"
        draft.tasks.append(
            f'If the bucket is public, set {variable} to "true" in spec.pod.env. Otherwise name '
            "its Secret in spec.storage.secretName, unless the nodes may read it."
        )
    if scheme == "s3":
        for holder in (*(secrets[name] for name in fitting[:1]), account):
            _carry_s3_settings(draft, holder)


def _is_without_login(scheme: str) -> bool:
    return scheme not in _KEYS or scheme.startswith("http")


def _has_key(secret: Field, pattern: str) -> bool:
    keys = (*secret["data"].entries(), *secret["stringData"].entries())
    return any(re.match(pattern, key) for key in keys)


def _carry_secret(draft: Draft, names: Sequence[Field], secret: Field, scheme: str) -> None:
    name, *others = names
    if scheme.startswith("http"):
        if secret:
            draft.omissions.append(
                (f"Secret/{name.text}", "Modelet sends no headers from it. Use a signed URL.")
            )
        return
    draft.carry(name, "spec.storage.secretName")
    if others:
        draft.tasks.append(
            f"A service has one Secret for its store. Check that {name.text!r} is it, and not "
            f"{listed(each.text for each in others)}."
        )
    if not secret and scheme == "s3":
        draft.tasks.append(
            f"Modelet does not read the {_S3}* annotations that the Secret {name.text!r} may have. "
            f"Set AWS_ENDPOINT_URL and AWS_REGION in spec.pod.env. {_FETCH_MORE}"
        )


def _carry_s3_settings(draft: Draft, holder: Field) -> None:
    """The annotations of a Secret or a service account become variables."""
    annotations = holder["metadata"]["annotations"]

    def setting(name: str) -> tuple[Field, str]:
        field = annotations[_S3 + name]
        return field, str(field.value).strip()

    def put(field: Field, name: str, value: str) -> None:
        draft.carry_variable(field, {"name": name, "value": value})

    (endpoint, host), (https, uses_https) = setting("endpoint"), setting("usehttps")
    if endpoint:
        scheme = "http" if uses_https.lower() in _FALSE else "https"
        put(endpoint, "AWS_ENDPOINT_URL", host if "://" in host else f"{scheme}://{host}")
    https.accept()  # Without an endpoint, KServe ignores it too.
    region, name = setting("region")
    if region:
        put(region, "AWS_REGION", name)
    for name, variable in (
        ("useanoncredential", "AWS_SKIP_SIGNATURE"),
        ("usevirtualbucket", None),
        ("useaccelerate", None),
    ):
        switch, value = setting(name)
        if value.lower() in _FALSE:
            switch.accept()
        elif variable and value.lower() in _TRUE:
            put(switch, variable, "true")
        switch.omit("Modelet puts the bucket in the URL's path, after AWS_ENDPOINT_URL.")
    verify, value = setting("verifyssl")
    if value.lower() in _TRUE:
        verify.accept()
    verify.omit("Certificates are always verified. Put the store's CA in spec.storage.caBundle.")
    config_map, name = setting("cabundle-configmap")
    bundle, path = setting("cabundle")
    key = path.rpartition("/")[2] if bundle else _CA_BUNDLE_KEY
    draft.carry(config_map, "spec.storage.caBundle", {"configMapName": name, "key": key})
    if config_map:
        bundle.accept()
    bundle.omit("Put the CA in a ConfigMap, and name that in spec.storage.caBundle.")

    title = f"{holder['kind'].text}/{holder['metadata']['name'].text}"
    for key, field in annotations.entries().items():
        if key.startswith("serving.kserve.io/"):
            draft.omissions += [(f"{title} {key}", reason) for _, reason in field.omissions()]
