import asyncio
import json
import os
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from structlog.testing import capture_logs

from syncer.kube.auth import own_credentials
from syncer.kube.errors import Unusable
from tests.cluster.kubeconfigs.helpers import id_token, oidc

API = "client.authentication.k8s.io/v1"
ISSUER = "https://127.0.0.1:1"


@pytest.fixture
def load(tmp_path):
    """Loads a kubeconfig with this user."""

    def load_user(user):
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "u", "user": user}],
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        return own_credentials.load(str(tmp_path / "kubeconfig"), None)

    return load_user


def plugin(script, **more):
    return {"exec": {"apiVersion": API, "command": "sh", "args": ["-c", script], **more}}


def answer(api=API, **status):
    return json.dumps({"apiVersion": api, "kind": "ExecCredential", "status": status})


async def test_a_rotated_token_is_picked_up_and_a_lost_one_is_kept(load, tmp_path, monkeypatch):
    monkeypatch.setattr(own_credentials, "_TOKEN_REFRESH", -1)
    (tmp_path / "token").write_text("first\n")
    endpoint = await load({"tokenFile": "token"})
    assert await endpoint.authorization() == "Bearer first"
    (tmp_path / "token").write_text("second\n")
    assert await endpoint.authorization() == "Bearer second"
    (tmp_path / "token").unlink()
    with capture_logs() as lines:
        assert await endpoint.authorization() == "Bearer second"
    assert "tokenFile cannot be used" in lines[0]["error"]


async def test_a_plugin_is_not_run_again_while_its_token_is_fresh(load, tmp_path, monkeypatch):
    monkeypatch.setattr(own_credentials, "_TOKEN_REFRESH", -1)
    ends = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    (tmp_path / "answer").write_text(answer(token="first", expirationTimestamp=ends))
    endpoint = await load(plugin(f"cat {tmp_path}/answer"))
    (tmp_path / "answer").write_text(answer(token="second"))
    assert await endpoint.authorization() == "Bearer first"


async def test_a_plugin_that_hangs_holds_up_one_request_and_ends_with_it(load, tmp_path, monkeypatch):
    monkeypatch.setattr(own_credentials, "_TOKEN_REFRESH", -1)
    script, pid = tmp_path / "script", tmp_path / "pid"
    script.write_text(f"echo '{answer(token='first')}'")
    endpoint = await load(plugin(f". {script}"))
    script.write_text(f"echo $$ > {pid}; exec sleep 600")
    stuck = asyncio.create_task(endpoint.authorization())
    while not (pid.exists() and pid.read_text()):
        await asyncio.sleep(0.01)
    assert await endpoint.authorization() == "Bearer first"
    stuck.cancel()
    await asyncio.wait([stuck])
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)


@pytest.mark.parametrize("name", ["Иван Петров", "山田", "???>>>", "a", "ab", "abc"])
@pytest.mark.parametrize("expires", [4102444800, 4102444800.5, 10**18, None])
async def test_a_valid_oidc_token_is_used_whatever_its_claims(load, name, expires):
    token = id_token(expires, name=name)
    assert await (await load(oidc(token, ISSUER))).authorization() == f"Bearer {token}"


@pytest.mark.parametrize(("path", "cause"), [("~.kube/config", "does not exist"), (".", "Is a directory")])
async def test_a_wrong_path_is_named(path, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Unusable, match=cause):
        await own_credentials.load(path, None)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (plugin("exit 3"), "exit code 3"),
        (plugin("echo s3cret"), "printed no ExecCredential"),
        (plugin(f"echo '{answer(token=['s3cret'])}'"), "status.token"),
        (plugin(f"echo '{answer()}'"), "neither a token nor"),
        (plugin(f"echo '{answer('other/v1', token='s3cret')}'"), "answered in other/v1"),
        (plugin("", command="./missing", installHint="Install it."), "missing cannot be run.*Install it"),
        (plugin("", env={"KEY": "s3cret"}), "exec is malformed: env"),
        ({"auth-provider": {"name": "azure", "config": {"access-token": "s3cret"}}}, "auth-provider"),
        ({"auth-provider": {"name": "oidc"}}, "is missing; run kubectl once"),
        ({"auth-provider": {"name": "oidc", "config": "s3cret"}}, "is missing; run kubectl once"),
        (oidc("s3cret", ISSUER), "is not a JWT; run kubectl once"),
        (oidc("s3cret.W10.s3cret", ISSUER), "is not a JWT"),
        (oidc(id_token("s3cret"), ISSUER), "is not a JWT"),
        (oidc(id_token(0), ISSUER), "has expired"),
        (plugin("s3cret\0"), "cannot be run"),
        ({"tokenFile": "a\0"}, "tokenFile is not text"),
        ({"client-certificate": "missing.crt"}, "client-certificate cannot be read"),
        ({"token": "s3cret\nX: 1"}, "characters that no token has"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_unusable_credentials_name_the_cause_and_no_secret(load, user, cause):
    with pytest.raises(Unusable, match=cause) as error:
        await load(user)
    assert "s3cret" not in str(error.value)
