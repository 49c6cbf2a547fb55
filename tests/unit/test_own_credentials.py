import base64
from datetime import UTC, datetime, timedelta

import yaml

from syncer import pki
from syncer.kube import own_credentials


async def test_a_rotated_token_is_picked_up(tmp_path, monkeypatch):
    monkeypatch.setattr(own_credentials, "_TOKEN_REFRESH", -1)
    authority = base64.b64encode(pki.issue("ca", datetime.now(UTC), timedelta(days=1)).cert).decode()
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [
            {
                "name": "c",
                "cluster": {"server": "https://127.0.0.1:1", "certificate-authority-data": authority},
            }
        ],
        "users": [{"name": "u", "user": {"tokenFile": "token"}}],
    }
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    (tmp_path / "token").write_text("first\n")
    endpoint = await own_credentials.load(str(tmp_path / "kubeconfig"), None)
    assert await endpoint.authorization() == "Bearer first"
    (tmp_path / "token").write_text("second\n")
    assert await endpoint.authorization() == "Bearer second"
