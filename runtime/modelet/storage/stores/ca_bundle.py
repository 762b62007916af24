"""The certificates that stores are checked against: the system's, and a bundle of the user's."""

import os
import ssl
from pathlib import Path

from modelet.errors import InvalidSpec
from modelet.spec.pod_api import CA_BUNDLE_VARIABLE

UNTRUSTED = (
    "If a private authority signed its certificate, name that in spec.storage.caBundle, or off "
    f"the cluster in {CA_BUNDLE_VARIABLE}."
)


def extra_roots(variable: str = CA_BUNDLE_VARIABLE) -> str:
    """As PEM, or nothing."""
    if not (path := os.environ.get(variable)):
        return ""
    try:
        # Bundles name their authorities in comments, in any alphabet.
        roots = Path(path).read_text("ascii", errors="ignore")
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=roots)
    except (OSError, ValueError) as error:
        raise InvalidSpec(
            f"The CA bundle {path} is missing, or holds no certificate in PEM format. Check "
            f"spec.storage.caBundle and its key, or off the cluster {variable}."
        ) from error
    return roots


def tls_context() -> ssl.SSLContext:
    import certifi  # Python's own builds for macOS come with no roots.

    context = ssl.create_default_context()
    # As before Python 3.13, and in curl. `openssl req -x509` makes no key usage extension.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_verify_locations(certifi.where())
    if roots := extra_roots():
        context.load_verify_locations(cadata=roots)
    return context
