"""Downloads over HTTP and HTTPS."""

import logging
import time
from pathlib import Path

import httpx

from modelet.errors import FetchFailed, ModelNotFound
from modelet.spec.uri import HttpUri

logger = logging.getLogger(__name__)

_TIMEOUT = httpx.Timeout(60, connect=10)
_RETRY_DELAYS = (0.5, 2.0)


class _Transient(FetchFailed):
    """Another try may work."""


def download(source: HttpUri, target: Path) -> None:
    """`target` appears only once it is whole."""
    partial = target.with_name(".partial")
    try:
        for delay in (*_RETRY_DELAYS, None):
            try:
                _stream(source, partial)
                break
            except _Transient as error:
                if delay is None:
                    raise
                logger.warning("%s Trying again.", error)
                time.sleep(delay)
        partial.replace(target)
    except OSError as error:
        raise FetchFailed(f"Cannot store {source} in {target.parent}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def _stream(source: HttpUri, target: Path) -> None:
    try:
        with httpx.stream("GET", source.url, follow_redirects=True, timeout=_TIMEOUT) as response:
            _check_status(source, response)
            with target.open("wb") as file:
                file.writelines(response.iter_bytes())
    except httpx.TransportError as error:
        raise _Transient(
            f"Cannot download {source}: {error or type(error).__name__}. "
            "Check the host name, and that it can be reached from here."
        ) from error
    except (httpx.RequestError, httpx.InvalidURL) as error:
        raise FetchFailed(f"Cannot download {source}: {error}. Check the URL.") from error


def _check_status(source: HttpUri, response: httpx.Response) -> None:
    answer = f"{source} answered {response.status_code} {response.reason_phrase}."
    match response.status_code:
        case 200:
            return
        case 404 | 410:
            raise ModelNotFound(f"{answer} Check the URL, or upload the model there.")
        case 401 | 403:
            raise FetchFailed(f"{answer} Use a URL that needs no login, such as a signed one.")
        case status if status == 429 or status >= 500:
            raise _Transient(f"{answer} Check the server.")
        case _:
            raise FetchFailed(f"{answer} The URL must give the model's file.")
