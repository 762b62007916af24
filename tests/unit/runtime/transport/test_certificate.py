import ssl
import sys
import tempfile

import pytest
import trustme

from modelet.transport.certificate import fixed_grpc_context


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has files in memory.")
def test_a_key_that_is_given_as_text_needs_no_writable_folder(tmp_path, monkeypatch):
    authority = trustme.CA()
    ours = authority.issue_cert("127.0.0.1")
    pems = ours.private_key_pem, ours.cert_chain_pems[0], authority.cert_pem
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))

    context = fixed_grpc_context(*(pem.bytes().decode() for pem in pems), source="it")

    assert context.verify_mode == ssl.CERT_REQUIRED
