import os
import ssl
import tempfile

import pytest

from syncer import pki
from tests.support.certificates import CA, certify


@pytest.mark.parametrize("has_memfd", [True, False])
def test_a_key_is_loaded_with_no_temporary_folder_and_no_descriptor_is_left(has_memfd, tmp_path, monkeypatch):
    if not has_memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    pair, other = certify("pair"), certify("other", CA)
    longer_than_a_pipe = other.cert * 400
    before = set(os.listdir("/dev/fd"))  # noqa: PTH208
    pki.load_into(
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pki.KeyPair(pair.cert + longer_than_a_pipe, pair.key)
    )
    for wrong in (pki.KeyPair(pair.cert, other.key), pki.KeyPair(b"", pair.key + longer_than_a_pipe)):
        with pytest.raises(ssl.SSLError):
            pki.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), wrong)
    assert len(os.listdir("/dev/fd")) <= len(before)  # noqa: PTH208
