"""The path that a service has on a host which it shares with others."""

from modelet.transport.http.call import HttpCall


class PathPrefix:
    """It applies only on that host, so that it hides no route from callers inside the cluster."""

    def __init__(self, exposed_at: str) -> None:
        """`exposed_at` is HOST/PATH."""
        host, slash, path = exposed_at.partition("/")
        self._host, self._path = host.encode(), slash + path

    def strip_from(self, call: HttpCall) -> None:
        """The call's `url` keeps it, for whoever the call is forwarded to."""
        rest = call.path.removeprefix(self._path)
        host = call.headers.get(b"host", b"").partition(b":")[0].removesuffix(b".").lower()
        if host == self._host and rest[:1] in ("", "/"):
            call.path = rest or "/"
