"""Super is reached through the proxy that kubectl would take."""

import subprocess
import sys

import pytest

from syncer.kube.auth import kubeconfig
from syncer.kube.errors import KubeError, Unusable
from tests.cluster.kubeconfigs.helpers import (
    encoded,
    issued,
    kubectls_user,
    operators_user,
    our_user,
    plugin,
)
from tests.support.tunnel import tunnel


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
