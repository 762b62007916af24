"""The CRD's rules for `expose`, on a real API server."""

import pytest

from tests.support.expose_resources import ACCEPTED, REFUSED
from tests.support.operator.dry_run import try_out


@pytest.mark.parametrize(("document", "words"), REFUSED.values(), ids=REFUSED)
def test_the_api_server_refuses_what_pydantic_refuses(cluster, document, words):
    result = try_out(cluster, document)

    assert result.returncode != 0
    assert words in result.stderr


def test_the_api_server_accepts_what_pydantic_accepts(cluster):
    result = try_out(cluster, *ACCEPTED.values())

    assert (result.stderr, len(result.stdout.split())) == ("", len(ACCEPTED))
