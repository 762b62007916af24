"""obstore's errors in our words.

Its messages are never passed on. They quote URLs and the store's answer, which can hold a key's
ID, a session token or a signature.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from obstore import exceptions

from modelet.errors import AccessDenied, FetchFailed, ModelNotFound, StartupError, StoreUnreachable
from modelet.spec.uri import BucketUri
from modelet.storage.remote import Changed, Transient
from modelet.storage.stores.buckets.clients import CLOUDS, host_of
from modelet.storage.stores.ca_bundle import UNTRUSTED

_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r'<Code>([A-Za-z]+)</Code>|\\?"error\\?": ?\\?"([a-z_]+)')
_NO_BUCKET = ("NoSuchBucket", "ContainerNotFound")
_WRONG_REGION = ("PermanentRedirect", "AuthorizationHeaderMalformed")
_BAD_LOGIN = ("ExpiredToken", "InvalidToken", "InvalidSecurity", "InvalidAuthenticationInfo")
_THROTTLED = ("SlowDown", "ServerBusy")
# obstore's errors have no headers, so a Retry-After cannot be read.
_THROTTLED_SECONDS = 10
_ASKING_FOR_A_TOKEN = re.compile(
    r"TokenRequest|token request|Error performing (PUT|POST|GET) \S*"
    r"(/latest/(api/token|meta-data)|/computeMetadata/|/oauth2/|REDACTED)"
    r"|Failed to read (federated )?token file|FederatedTokenFile|External \w+ credential provider"
)
_CAUSES = {
    "ConnectionRefused": "the connection was refused",
    "dns error": "its name does not resolve",
    "TimedOut": "it timed out",
    "InvalidContentType": "it does not speak TLS",
}


class _NoToken(Transient):
    """A node's metadata service can take some seconds to know a new pod."""

    reason = AccessDenied.reason


@contextmanager
def explained(source: BucketUri, uri: str) -> Iterator[None]:
    try:
        yield
    except (exceptions.BaseError, FileNotFoundError) as error:
        raise _explain(error, source, uri) from None


def _explain(error: Exception, source: BucketUri, uri: str) -> StartupError:
    text, cloud, host = str(error), CLOUDS[source.scheme], host_of(source)
    status = int(found[1]) if (found := _STATUS.search(text)) else 0
    code = found[1] or found[2] if (found := _CODE.search(text)) else ""
    answer = f" ({' '.join(filter(None, (str(status), code)))})" if status else ""

    if "InvalidCertificate" in text:
        return StoreUnreachable(f"Cannot reach {uri}: {host} is not trusted. {UNTRUSTED}")
    if status in (408, 429) or status >= 500:
        busy = Transient(f"Cannot reach {uri}: {host} is down or busy{answer}. Check it.")
        busy.wait = _THROTTLED_SECONDS if status == 429 or code in _THROTTLED else 0
        return busy
    if _ASKING_FOR_A_TOKEN.search(text):
        lack = f"There are no valid credentials for {uri}"
        if status:
            return AccessDenied(f"{lack}: a token was refused{answer}. {cloud.how_to_log_in}")
        return _NoToken(f"{lack}, and no token service answers. {cloud.how_to_log_in}")
    if code in _WRONG_REGION or "redirect without LOCATION" in text:
        return FetchFailed(f"{uri} is in another region. Set AWS_REGION to that of its bucket.")
    if status in (401, 403) or code in _BAD_LOGIN:
        return AccessDenied(
            f"{host} refused access to {uri}{answer}. Check the credentials, and what they are "
            f"allowed to do. {cloud.how_to_log_in}"
        )
    if code in _NO_BUCKET:
        return ModelNotFound(
            f"{uri} does not exist: {host} has no {source.bucket!r}. Check that name, and "
            f"{cloud.endpoint}."
        )
    if status == 404 or isinstance(error, FileNotFoundError | exceptions.NotFoundError):
        return ModelNotFound(f"{uri} does not exist in {host}. Check the URI, or upload it there.")
    if status in (412, 416) or isinstance(error, exceptions.PreconditionError):
        return Changed(uri)
    if re.search("BadSegment|EmptySegment", text):
        return FetchFailed(
            f"{uri} has a key with '..', '.' or '//' in it, which could leave the model's folder. "
            "Rename that object."
        )
    if status or not re.search("HttpError|reqwest", text):
        return FetchFailed(
            f"{host} gave an answer about {uri} that Modelet cannot use{answer}. Check the URI, "
            f"and {cloud.endpoint}."
        )
    cause = next((words for sign, words in _CAUSES.items() if sign in text), "the connection broke")
    return Transient(
        f"Cannot reach {uri} in {host}: {cause}. Check {cloud.endpoint}, and that the store can "
        "be reached from here."
    )
