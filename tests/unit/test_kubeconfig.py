import functools

import pytest
import yaml

from syncer.kube import kubeconfig
from syncer.kube.errors import Unusable
from syncer.source.platforms import k3k, vcluster


def config(server="https://127.0.0.1:6443", cluster=(), user=(), **top):
    document = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server, **dict(cluster)}}],
        "users": [{"name": "u", "user": {"token": "s3cret", **dict(user)}}],
    }
    return yaml.safe_dump(document | top).encode()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (config(user={"exec": {"command": "id"}}), "exec would run a command"),
        (config(user={"auth-provider": {"config": {"cmd-path": "id"}}}), "auth-provider"),
        (config(user={"client-key": "key.pem"}), "client-key is a file path"),
        (config(user={"as": "someone"}), "impersonation"),
        (config(cluster={"certificate-authority": "ca.pem"}), "file path"),
        (config(cluster={"insecure-skip-tls-verify": True}), "unverified"),
        (config(cluster={"proxy-url": "http://127.0.0.1:1"}), "proxy-url"),
        (config("http://127.0.0.1"), "plain http"),
        (config("https://u:s3cret@127.0.0.1"), "must be https://host"),
        (config("https://127.0.0.1:port"), "not a URL"),
        (config(user={"token": None}), "neither a token nor"),
        (config(user={"token": "s3cret\r\nX-Other: 1"}), "characters that no token has"),
        (config(user={"client-certificate-data": "!s3cret"}), "not base64"),
        (config(user={"client-certificate-data": "czNjcmV0"}), "not a PEM certificate"),
        (config(cluster={"certificate-authority-data": "czNjcmV0"}), "not PEM"),
        (config(users=None), "no user named 'u'"),
        (config(contexts=7), "no context"),
        (b"", "empty"),
        (b"czNjcmV0", "base64-encoded twice"),
        (b"token: s3cret: {", "line 1"),
        pytest.param(b"#" * (2**20 + 1), "1 MiB", id="large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_kubeconfig_names_the_cause_and_no_credential(text, cause):
    with pytest.raises(Unusable, match=cause) as error:
        kubeconfig.parse(text)
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(
    ("written", "used"),
    [
        ("https://[apiserver-svc.ns]:6443", "https://apiserver-svc.ns:6443"),
        ("https://[::1]:6443/", "https://[::1]:6443"),
        ("https://localhost:8443", "https://red.team"),
        ("https://red.team.svc.cluster.local:443", "https://red.team"),
        ("https://red.example.com/clusters/red", "https://red.example.com/clusters/red"),
    ],
)
def test_addresses_are_corrected_with_verification_still_on(written, used):
    text = b"\xef\xbb\xbf" + config(written, {"insecure-skip-tls-verify": False}).replace(b"\n", b"\r\n")
    endpoint = kubeconfig.parse(text, functools.partial(vcluster.correct_server, "red.team"))
    assert (endpoint.server, endpoint.tls.check_hostname) == (used, True)


def test_k3k_shortens_a_long_secret_name_to_63_characters():
    assert k3k.secret_name("red") == "k3k-red-kubeconfig"
    assert {len(k3k.secret_name(name)) for name in ("x" * 60, "x" * 52 + "-long")} == {63}
