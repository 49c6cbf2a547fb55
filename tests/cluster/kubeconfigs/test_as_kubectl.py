"""A kubeconfig gives the cluster and the user that real kubectl gets from it, or a refusal with the cause."""

import asyncio
import json
import os
import select
import socket
import time
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from syncer.kube.auth import kubeconfig, own_credentials
from syncer.kube.client import Client
from syncer.kube.errors import KubeError, Unusable
from tests.cluster.kubeconfigs.helpers import (
    CA_DATA,
    CERT_DATA,
    ID_TOKEN,
    embedded,
    encoded,
    id_token,
    inline_kubeconfigs,
    issued,
    kubectls_user,
    oidc,
    operators_user,
    our_user,
    plugin,
    user_of,
)


async def test_an_inline_kubeconfig_serves_a_tenant_and_the_operator_as_it_does_kubectl(site, use):
    for like, config, user in inline_kubeconfigs(site):
        path = use(config)
        assert kubectls_user(site) == user, like
        assert await our_user(kubeconfig.parse(path.read_bytes())) == user, like
        assert await operators_user() == user, like


async def test_the_operator_may_use_files_and_plugins_and_a_tenant_may_not(site, use, home):
    config, folder, carl = site.config, home / "kube", site.plane.issue("carl")
    files = {"ca.crt": site.plane.ca.cert, "carl.crt": carl.cert, "carl.key": carl.key, "token": b"t-bob\n"}
    for name, content in {**files, "both.pem": carl.key + carl.cert}.items():
        (folder / name).write_bytes(content)
    bob = plugin(folder, {"token": "t-bob"})
    ivan = oidc(ID_TOKEN, site.plane.server)
    for like, own, user in [
        (
            "minikube",
            config(
                {CA_DATA: None, "certificate-authority": "ca.crt"},
                {"client-certificate": "carl.crt", "client-key": "../kube/carl.key"},
            ),
            "carl",
        ),
        (
            "kubelet",
            config(user=dict.fromkeys(("client-certificate", "client-key"), str(folder / "both.pem"))),
            "carl",
        ),
        ("a token file", config(user={"tokenFile": "token"}), "bob"),
        ("a token file beats a token", config(user={"tokenFile": "token", "token": "t-ann"}), "bob"),
        ("unverified", config({CA_DATA: None, "insecure-skip-tls-verify": True}), "ann"),
        ("./plugin", config(user=bob), "bob"),
        (
            "a plugin on PATH",
            config(user=plugin(folder, {"token": "t-bob"}, command="sh", args=["kube/plugin"])),
            "bob",
        ),
        ("Teleport: a plugin's certificate", config(user=plugin(folder, issued(carl))), "carl"),
        ("a token beats a plugin", config(user={**bob, "token": "t-ann"}), "ann"),
        ("a certificate beats a plugin", config(user={**bob, **embedded(carl)}), "carl"),
        ("OIDC", config(user=ivan), "oidc"),
        ("a token beats OIDC", config(user={**ivan, "token": "t-ann"}), "ann"),
    ]:
        path = use(own)
        assert (kubectls_user(site), await operators_user()) == (user, user), like
        with pytest.raises(Unusable, match="unsafe"):
            kubeconfig.parse(path.read_bytes())


async def test_an_expired_oidc_token_is_an_error_until_kubectl_saves_another(site, use):
    async def outcome(client):
        try:
            return await user_of(client)
        except KubeError as error:
            return str(error)

    advice = "has expired; run kubectl once.*or use an exec plugin"
    with socket.create_server(("127.0.0.1", 0)) as issuer:
        url = f"https://127.0.0.1:{issuer.getsockname()[1]}"
        use(site.config(user=oidc(id_token(time.time() - 1), url)))
        with pytest.raises(Unusable, match=advice):
            await asyncio.wait_for(operators_user(), 10)

        ends = time.time() + 2
        use(site.config(user=oidc(id_token(ends), url)))
        async with Client(await own_credentials.load(None, None), "super") as client, asyncio.timeout(45):
            await asyncio.sleep(ends + 0.1 - time.time())
            with pytest.raises(Unusable, match=advice):
                await user_of(client)

            # The operator has also turned to another context, whose token is not for this cluster.
            ours, other = site.config(user=oidc(ID_TOKEN, url)), site.config(name="d")
            use(other | {key: other[key] + ours[key] for key in ("contexts", "clusters", "users")})
            while "has expired" in (user := await outcome(client)):
                await asyncio.sleep(0.1)
            assert user == "oidc"
        assert not select.select([issuer], [], [], 0)[0], "the issuer was contacted"


async def test_a_plugin_is_told_what_kubectl_tells_it(site, use, home):
    extension = {
        "name": "client.authentication.k8s.io/exec",
        "extension": {"audience": "a", "ttl": 1, "cache": True},
    }
    for provide in (True, False):
        user = plugin(home / "kube", {"token": "t-bob"}, provideClusterInfo=provide)
        use(site.config({"tls-server-name": "localhost", "extensions": [extension]}, user))
        assert (kubectls_user(site), await operators_user()) == ("bob", "bob")
        *_, by_kubectl, by_us = filter(None, (home / "kube/told").read_text().splitlines())
        assert json.loads(by_us) == json.loads(by_kubectl)
        assert ("cluster" in json.loads(by_us)["spec"]) == provide


async def test_a_plugins_new_certificate_is_used_although_a_connection_is_open(site, use, home):
    user = plugin(home / "kube", issued(site.plane.issue("old")))
    answer = home / "kube" / user["exec"]["env"][0]["value"]
    soon = json.loads(answer.read_text())
    soon["status"]["expirationTimestamp"] = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
    answer.write_text(json.dumps(soon))
    use(site.config(user=user))
    async with Client(await own_credentials.load(None, None), "super") as client, asyncio.timeout(45):
        assert await user_of(client) == "old"
        answer.write_text(json.dumps({**soon, "status": issued(site.plane.issue("new"))}))
        while await user_of(client) != "new":
            await asyncio.sleep(0.1)


async def test_listed_files_merge_as_in_kubectl(site, sup, use, home):
    ann, bob = site.config(), site.config(user={"token": "t-bob"}, name="d")
    elsewhere = sup.config()  # only that cluster knows "admin"
    concatenated = (yaml.safe_dump(elsewhere) + yaml.safe_dump(ann)).encode()
    for like, files, user in [
        ("the first current-context", [ann, elsewhere], "ann"),
        ("in the other order", [elsewhere, ann], "admin"),
        ("an empty current-context last", [ann, {**bob, "current-context": ""}], "ann"),
        ("an empty current-context first", [{**ann, "current-context": ""}, bob], "bob"),
        ("missing and empty files", [None, b"", ann], "ann"),
        ("kubie: a file that only chooses", [{"current-context": "d"}, ann, bob], "bob"),
        ("the first of a name", [ann, site.config(user={"token": "t-bob"})], "ann"),
        ("a user from another file", [{**ann, "users": None}, site.config(user={"token": "t-bob"})], "bob"),
        ("two files joined by cat", [concatenated], "ann"),
    ]:
        use(*files)
        assert (kubectls_user(site), await operators_user()) == (user, user), like

    (home / "token").write_text("t-ann")
    (home / "kube/token").write_text("t-bob")
    (home / "first").write_text(
        yaml.safe_dump({**elsewhere, "contexts": elsewhere["contexts"] + ann["contexts"]})
    )
    listed = f"first{os.pathsep}{use(site.config(user={'tokenFile': 'token'}))}"
    os.environ["KUBECONFIG"] = listed  # `use` restores it
    assert (kubectls_user(site, "--context=c"), await operators_user("c")) == ("bob", "bob")


async def test_what_is_not_served_is_refused_by_name(site, use):
    config, admin = site.config, embedded(site.plane.admin)
    for refused, kubectls, cause in [
        (config(user={**admin, "as": "dora"}), "dora", "impersonation"),
        ((yaml.safe_dump(config()) + "---\na: b").encode(), "ann", "several YAML documents"),
        (config({"server": f"127.0.0.1:{site.plane.port}"}), None, "no scheme"),
        (config(users=config()["users"] * 2), None, "two users named 'c'"),
        (config(**{"current-context": "gone"}), None, "no context named 'gone'"),
        (config(user={CERT_DATA: admin[CERT_DATA]}), None, "no client key"),
        (
            config({CA_DATA: encoded(site.root.cert), "tls-server-name": "alone.test"}),
            None,
            "does not verify",
        ),
        (config({"tls-server-name": "other.test"}), None, "does not verify"),
    ]:
        path = use(refused)
        assert kubectls_user(site) == kubectls, cause
        with pytest.raises(KubeError, match=cause):
            await operators_user()
        with pytest.raises(KubeError, match=cause):
            await our_user(kubeconfig.parse(path.read_bytes()))
