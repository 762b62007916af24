"""What the stores that we speak HTTP to have in common: a web server, Hugging Face, a registry."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz

import httpx

from modelet.errors import FetchFailed, StartupError, StoreUnreachable
from modelet.storage.remote import (
    CHUNK_BYTES,
    CONNECT_SECONDS,
    STALL_SECONDS,
    Changed,
    Chunks,
    RemoteFile,
    Transient,
    retrying,
)
from modelet.storage.stores.ca_bundle import UNTRUSTED, tls_context

Refusal = Callable[[httpx.Response, str], StartupError | None]
"""What an error status means in one store, given the URI to show."""

# Hugging Face counts requests in windows of five minutes.
_LONGEST_WAIT_SECONDS = 310


class HttpClient:
    """Its messages never quote a request, whose URL and headers may hold credentials."""

    def __init__(self, refusal: Refusal, *, auth: httpx.Auth | None = None) -> None:
        self._refusal = refusal
        # httpx drops the Authorization header at a redirect to another host.
        self._client = httpx.Client(
            auth=auth,
            headers={"User-Agent": "modelet"},
            verify=tls_context(),
            timeout=httpx.Timeout(STALL_SECONDS, connect=CONNECT_SECONDS),
            follow_redirects=True,
        )

    def close(self) -> None:
        self._client.close()

    def get(self, url: str, uri: str, headers: Mapping[str, str] | None = None) -> httpx.Response:
        """A small document, whole."""

        def attempt() -> httpx.Response:
            with self._open(url, uri, headers or {}) as response:
                response.read()
                return response

        return retrying(attempt)

    def known_file(
        self, url: str, uri: str, *, identity: str, size: int, digest: str | None
    ) -> RemoteFile:
        """One whose URL always gives the same bytes."""
        return RemoteFile(
            uri,
            identity,
            size,
            read=lambda start, end: self._read(url, uri, start, end, size=size, tag=None),
            has_ranges=lambda: self._probe(url, uri).status_code == 206,
            digest=digest,
        )

    def file(self, url: str, uri: str) -> RemoteFile:
        """What the URL gives now. Only a strong ETag identifies bytes: dates go by seconds."""
        response = self._probe(url, uri)
        size, tag = _whole_size(response), response.headers.get("ETag")
        if not tag or tag.startswith("W/") or size is None:
            size = tag = None
        return RemoteFile(
            uri,
            tag and f"{url} {tag} {size}",
            size,
            read=lambda start, end: self._read(url, uri, start, end, size=size, tag=tag),
            has_ranges=lambda: response.status_code == 206,
        )

    def _probe(self, url: str, uri: str) -> httpx.Response:
        """Not HEAD, which a signed URL does not allow."""

        def attempt() -> httpx.Response:
            with self._open(url, uri, _range(0, 1)) as response:
                return response

        return retrying(attempt)

    def _read(
        self, url: str, uri: str, start: int, end: int | None, *, size: int | None, tag: str | None
    ) -> Chunks:
        is_whole = start == 0 and end == size
        with self._open(url, uri, _AS_STORED if is_whole else _range(start, end)) as response:
            if response.status_code == 416 or (tag and response.headers.get("ETag") != tag):
                raise Changed(uri)
            # A server may ignore the range, and send it all.
            unwanted = start - _first_offset(response)
            if unwanted < 0:
                raise FetchFailed(f"{uri} answered with the wrong range. Check the server.")
            for chunk in response.iter_bytes(CHUNK_BYTES):
                yield chunk[unwanted:]
                unwanted = max(0, unwanted - len(chunk))

    @contextmanager
    def _open(self, url: str, uri: str, headers: Mapping[str, str]) -> Iterator[httpx.Response]:
        try:
            with self._client.stream("GET", url, headers=headers) as response:
                if response.status_code not in (200, 206, 416):
                    raise self._refusal(response, uri) or _unexpected(response, uri)
                yield response
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):
            raise FetchFailed(
                f"Cannot ask for {uri}: its address or its credentials hold a character that "
                "HTTP does not allow. Check them."
            ) from None
        except httpx.RequestError as error:
            raise unreachable(error, uri) from None


_AS_STORED = {"Accept-Encoding": "identity"}


def status_of(response: httpx.Response) -> str:
    return f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()


def _range(start: int, end: int | None) -> dict[str, str]:
    return {**_AS_STORED, "Range": f"bytes={start}-{'' if end is None else end - 1}"}


def _first_offset(response: httpx.Response) -> int:
    found = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    return int(found[1]) if found and response.status_code == 206 else 0


def _whole_size(response: httpx.Response) -> int | None:
    headers = response.headers
    if headers.get("Content-Encoding", "identity") != "identity":
        return None
    header = "Content-Length" if response.status_code == 200 else "Content-Range"
    size = headers.get(header, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _unexpected(response: httpx.Response, uri: str) -> FetchFailed:
    answer = f"{uri} answered {status_of(response)}."
    if response.status_code not in (408, 429) and response.status_code < 500:
        return FetchFailed(f"{answer} Check the model's URI.")
    remedy = "The store is down or busy: check it."
    if response.status_code == 429:
        remedy = "The store limits its requests: log in, if that raises the limit, or use a mirror."
    if (wait := _asked_wait(response)) > _LONGEST_WAIT_SECONDS:
        return StoreUnreachable(f"{answer} It asks for a wait of {wait:.0f} s. {remedy}")
    error = Transient(f"{answer} {remedy}")
    error.wait = wait
    return error


def _asked_wait(response: httpx.Response) -> float:
    """By `Retry-After`, or by the reset of each quota in `RateLimit` that is used up."""
    after = response.headers.get("Retry-After", "").strip()
    waits = [float(after) if re.fullmatch("[0-9]+", after) else 0]
    with suppress(OverflowError, ValueError):
        if date := parsedate_tz(after):
            waits.append(mktime_tz(date) - time.time())
    quotas = response.headers.get("RateLimit", "") if response.status_code == 429 else ""
    for quota in quotas.split(","):
        stated = dict(re.findall(r"\b([rt]) ?= ?([0-9]+)", quota))
        if "t" in stated and not float(stated.get("r", 0)):
            waits.append(float(stated["t"]) + 1)  # It is rounded down.
    return max(waits)


def unreachable(error: httpx.RequestError, uri: str) -> FetchFailed:
    cause = re.sub(r"^\[.*?\] | \(_ssl.*", "", str(error)).rstrip(".") or type(error).__name__
    failure = f"Cannot download {uri} from {error.request.url.netloc.decode()}: {cause}."
    if not isinstance(error, httpx.TransportError) or isinstance(error, httpx.UnsupportedProtocol):
        return FetchFailed(f"{failure} Check the URL.")
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return StoreUnreachable(f"{failure} {UNTRUSTED}")
    return Transient(f"{failure} Check the host name, and that it can be reached from here.")
