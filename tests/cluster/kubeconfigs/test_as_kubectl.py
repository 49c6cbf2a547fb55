"""A kubeconfig gives the cluster and the user that real kubectl gets from it, or a refusal with the cause."""

import asyncio
import json
import os
import select
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml

from syncer.kube.auth import kubeconfig, own_credentials
from syncer.kube.client import Client
from syncer.kube.errors import KubeError, Unusable
from tests.cluster.kubeconfigs import (
    CA_DATA,
    CERT_DATA,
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
from tests.support.certificates import CA, certify, for_hosts
from tests.support.tunnel import tunnel

ID_TOKEN = id_token(name="Иван Петров")


@pytest.fixture(scope="module")
def site(planes, tmp_path_factory):
    """An apiserver with static tokens. Under two more names, it serves an intermediate CA's certificate."""
    folder = tmp_path_factory.mktemp("site")
    root = certify("root", CA)
    issuing = certify("issuing", CA, signer=root)
    leaf = certify("api", for_hosts("alone.test", "chain.test"), signer=issuing)
    (folder / "key").write_bytes(leaf.key)
    (folder / "alone").write_bytes(leaf.cert)
    (folder / "chain").write_bytes(leaf.cert + issuing.cert)
    (folder / "tokens").write_text(f"t-ann,ann,1\nt-bob,bob,2\n{ID_TOKEN},oidc,3\n")
    flags = [
        f"--tls-sni-cert-key={folder / name},{folder / 'key'}:{name}.test" for name in ("alone", "chain")
    ]
    [plane] = planes.start("kubeconfigs", flags=[*flags, f"--token-auth-file={folder / 'tokens'}"])

    def config(cluster=(), user=None, name="c", **top):
        cluster = {"server": plane.server, CA_DATA: encoded(plane.ca.cert), **dict(cluster)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": {key: value for key, value in cluster.items() if value}}],
            "users": [{"name": name, "user": user or {"token": "t-ann"}}],
            **top,
        }

    yield SimpleNamespace(plane=plane, root=root, issuing=issuing, leaf=leaf, config=config)
    plane.process.stop()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The home and working directory, with none of this machine's kubeconfigs or proxies in reach."""
    for name in list(os.environ):
        if name.startswith("KUBE") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kube").mkdir()
    return tmp_path


@pytest.fixture
def use(home, monkeypatch):
    """Saves kubeconfigs in kube/ and lists them in KUBECONFIG. None stands for a file that is missing."""

    def save(*configs):
        paths = [home / "kube" / f"config-{number}" for number in range(len(configs))]
        for path, config in zip(paths, configs, strict=True):
            path.unlink(missing_ok=True)
            if config is not None:
                path.write_bytes(config if isinstance(config, bytes) else yaml.safe_dump(config).encode())
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(path.relative_to(home)) for path in paths))
        return paths[0]

    return save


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


async def test_the_operators_proxy_is_the_one_that_kubectl_takes(site, use, monkeypatch):
    # Go sends nothing for 127.0.0.1 through the environment's proxy. 0.0.0.0 leads to the same place.
    far = {"server": f"https://0.0.0.0:{site.plane.port}", "tls-server-name": "localhost"}
    secure_pair = site.plane.issue("proxy", hosts=["127.0.0.1", "localhost"])
    with tunnel(site.plane.port) as plain, tunnel(site.plane.port, secure_pair) as secure:
        address, socks = f"127.0.0.1:{plain.server_port}", f"socks5://127.0.0.1:{plain.server_port}"
        url, secure_url = f"http://{address}", f"https://127.0.0.1:{secure.server_port}"
        basic = f"Basic {encoded(b'u:p@ss')}"

        def seen():
            passwords = {*plain.passwords, *secure.passwords}
            plain.passwords, secure.passwords = [], []
            return passwords

        for cluster, variables, expected in [
            (far, {"HTTPS_PROXY": url}, {None}),
            (far, {"https_proxy": address}, {None}),
            (far, {"HTTPS_PROXY": f"http://u:p%40ss@{address}", "https_proxy": url}, {basic}),
            (far, {"HTTPS_PROXY": secure_url}, {None}),
            (far, {"HTTPS_PROXY": url, "NO_PROXY": "0.0.0.0:1"}, {None}),
            (far, {"HTTPS_PROXY": url, "NO_PROXY": "a.test, 0.0.0.0/8"}, set()),
            (far, {"HTTPS_PROXY": socks, "no_proxy": "*"}, set()),
            (far, {"HTTP_PROXY": url, "ALL_PROXY": url}, set()),
            ({}, {"HTTPS_PROXY": url}, set()),
            ({"proxy-url": url}, {"HTTPS_PROXY": socks, "NO_PROXY": "*"}, {None}),
        ]:
            path = use(site.config(cluster))
            with monkeypatch.context() as patch:
                for name, value in variables.items():
                    patch.setenv(name, value)
                assert (kubectls_user(site), seen()) == ("ann", expected), variables
                assert (await operators_user(), seen()) == ("ann", expected), variables
                if "proxy-url" not in cluster:
                    assert (await our_user(kubeconfig.parse(path.read_bytes())), seen()) == ("ann", set())

        monkeypatch.setenv("HTTPS_PROXY", socks)
        for cluster, source in (({"proxy-url": socks}, "proxy-url"), (far, "HTTPS_PROXY")):
            use(site.config(cluster))
            with pytest.raises(Unusable, match=f"{source} names a SOCKS proxy"):
                await operators_user()


async def test_a_proxys_refusal_does_not_quote_its_password(site, use):
    with tunnel(None) as proxy:
        use(site.config({"proxy-url": f"http://u:s3cret@127.0.0.1:{proxy.server_port}"}))
        with pytest.raises(KubeError, match="407") as error:
            await operators_user()
    assert "s3cret" not in str(error.value)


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


def test_the_command_reaches_super_by_a_plugin_and_an_https_proxy(site, use, home):
    """In a process of its own, since the command runs on uvloop."""
    with tunnel(site.plane.port, site.plane.issue("proxy", hosts=["127.0.0.1"])) as proxy:
        cluster = {"proxy-url": f"https://127.0.0.1:{proxy.server_port}"}
        use(site.config(cluster, plugin(home / "kube", issued(site.plane.admin))))
        done = subprocess.run(
            [sys.executable, "-m", "syncer", "plan"], capture_output=True, text=True, check=False
        )
    assert done.returncode == 0, done.stderr
    assert proxy.passwords
