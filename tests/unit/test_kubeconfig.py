import base64
import copy
import functools
import json
from pathlib import Path

import certifi
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa, x25519

from syncer.kube.auth import kubeconfig
from syncer.kube.errors import Unusable
from syncer.supercluster.platforms import k3k, vcluster
from tests.support.certificates import CA, certify, key_pem

PAIR = certify("admin", CA)
LOCKED = serialization.BestAvailableEncryption(b"s3cret")


def config(server="https://127.0.0.1:6443", cluster=(), user=(), **top):
    document = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server, **dict(cluster)}}],
        "users": [{"name": "u", "user": {"token": "s3cret", **dict(user)}}],
    }
    return yaml.dump(document | top, Dumper=yaml.CSafeDumper).encode()


def trusting(bundle):
    return config(cluster={"certificate-authority-data": base64.b64encode(bundle).decode()})


def presenting(cert=PAIR.cert, key=PAIR.key):
    pair = {"client-certificate-data": cert, "client-key-data": key}
    return config(user={name: base64.b64encode(value).decode() for name, value in pair.items()})


def rsa_pem(p_bits, q_bits):
    """An RSA key in form only, since finding large primes takes minutes."""
    p, q = 2**p_bits - 1, 2**q_bits - 3
    numbers = rsa.RSAPrivateNumbers(p, q, 3, 3, 3, 3, rsa.RSAPublicNumbers(65537, p * q))
    return key_pem(numbers.private_key(unsafe_skip_rsa_key_validation=True))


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
        (config(user={"as": "no"}), "impersonation"),
        (config(user={"as-uid": "1"}), "impersonation"),
        (config("127.0.0.1:6443"), "no scheme"),
        (config(cluster={"tls-server-name": "a b"}), "not a host name"),
        (config(users=[{"name": "u"}, {"name": "u"}]), "two users named 'u'"),
        (config(**{"current-context": ["s3cret"]}), "current-context is not text"),
        (presenting(key=b""), "no client key"),
        (presenting(key=certify("other").key), "belongs together"),
        (presenting(key=key_pem(ec.generate_private_key(ec.SECP256R1()), encryption=LOCKED)), "unencrypted"),
        # What would keep the event loop busy.
        (config(extensions=["a"] * 5000), "5,000 values"),
        (config() + b"a: &a {b: {<<: *a}}", "inside its own anchor"),
        (b"%TAG !a! b\n---\n" + config(), "%TAG"),
        ("%TAG !a! b\n---\na: b".encode("utf-16"), "%TAG"),
        (config("https://" + "\N{SNOWMAN}" * 512), "512 characters"),
        (config(user={"token": "s3cret" * 11_000}), "64 KiB"),
        (trusting(PAIR.cert * 201), "200 PEM blocks"),
        (trusting(PAIR.cert + b"#" * 2**18), "256 KiB"),
        (presenting(cert=PAIR.cert * 11), "10 PEM blocks"),
        (presenting(key=rsa_pem(4096, 4096)), "6,144 bits"),
        (presenting(key=rsa_pem(6000, 100)), "damaged RSA key"),
        (presenting(key=key_pem(x25519.X25519PrivateKey.generate())), "RSA, ECDSA"),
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


def test_what_people_really_bring_is_within_the_limits():
    roots = Path(certifi.where()).read_bytes()
    assert kubeconfig.parse(trusting(roots)).tls.cert_store_stats()["x509"] == roots.count(b"-BEGIN")
    many = yaml.safe_load(presenting())
    for kind in ("contexts", "clusters", "users"):
        many[kind] += [copy.deepcopy(many[kind][0]) | {"name": f"n{number}"} for number in range(100)]
    assert kubeconfig.parse(json.dumps(many).encode()).server == "https://127.0.0.1:6443"


async def test_a_number_stays_text_even_with_a_tag():
    endpoint = kubeconfig.parse(config().replace(b"s3cret", b"!!int 1:1:1"))
    assert await endpoint.authorization() == "Bearer 1:1:1"


def test_k3k_shortens_a_long_secret_name_to_63_characters():
    assert k3k.secret_name("red") == "k3k-red-kubeconfig"
    assert {len(k3k.secret_name(name)) for name in ("x" * 60, "x" * 52 + "-long")} == {63}
