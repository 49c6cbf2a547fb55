"""Kubeconfigs of many shapes, and the user that kubectl or the daemon gets from one."""

import base64
import json
import subprocess

import yaml
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import PrivateFormat

from syncer.kube.auth import own_credentials
from syncer.kube.client import Client
from tests.support.certificates import CA, certify, key_pem, rsa_key

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
API = "client.authentication.k8s.io/v1"
CA_DATA, CERT_DATA, KEY_DATA = "certificate-authority-data", "client-certificate-data", "client-key-data"
# Prints the answer that its variable names, and keeps what it was told.
PLUGIN = '#!/bin/sh\ncd "$(dirname "$0")"\necho "$KUBERNETES_EXEC_INFO" >> told\ncat "$ANSWER"\n'


def encoded(data):
    return base64.b64encode(data).decode()


def id_token(expires=4102444800, **claims):
    """A JWT as issuers make it: UTF-8 in base64url, unpadded. By default it expires in 2100."""
    payload = json.dumps({"exp": expires, **claims}, ensure_ascii=False).encode()
    return f"e30.{base64.urlsafe_b64encode(payload).decode().rstrip('=')}.c2ln"


def oidc(token, issuer):
    config = {"client-id": "c", "client-secret": "s", "refresh-token": "r", "idp-issuer-url": issuer}
    return {"auth-provider": {"name": "oidc", "config": {**config, "id-token": token}}}


def embedded(pair, chain=b""):
    return {CERT_DATA: encoded(pair.cert + chain), KEY_DATA: encoded(pair.key)}


def kubectls_user(site, *flags):
    """None if kubectl fails."""
    command = [site.plane.programs / "kubectl", "auth", "whoami", "--output=json", *flags]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return None if done.returncode else json.loads(done.stdout)["status"]["userInfo"]["username"]


async def user_of(client):
    return (await client.create(REVIEWS, {"metadata": {}}))["status"]["userInfo"]["username"]


async def our_user(endpoint):
    async with Client(endpoint, "super") as client:
        return await user_of(client)


async def operators_user(context=None):
    return await our_user(await own_credentials.load(None, context))


def plugin(folder, status, **more):
    (folder / "plugin").write_text(PLUGIN)
    (folder / "plugin").chmod(0o755)
    name = f"answer-{len(list(folder.iterdir()))}"
    (folder / name).write_text(json.dumps({"apiVersion": API, "kind": "ExecCredential", "status": status}))
    variables = [{"name": "ANSWER", "value": name}]
    return {
        "exec": {
            "apiVersion": API,
            "command": "./plugin",
            "env": variables,
            "interactiveMode": "Never",
            **more,
        }
    }


def issued(pair):
    return {"clientCertificateData": pair.cert.decode(), "clientKeyData": pair.key.decode()}


def inline_kubeconfigs(site):
    """(what it is like, the kubeconfig, its user)"""
    config, ca = site.config, site.plane.ca

    def client(key, form=PrivateFormat.PKCS8):
        return {**embedded(certify("carl", key=key, signer=ca)), KEY_DATA: encoded(key_pem(key, form))}

    def trusting(bundle, name=None):
        return config({CA_DATA: encoded(bundle), "tls-server-name": name})

    p256, traditional = ec.generate_private_key(ec.SECP256R1()), PrivateFormat.TraditionalOpenSSL
    sub_ca = certify("clients", CA, signer=ca)
    chained = certify("carl", signer=sub_ca)
    text = yaml.safe_dump(config())
    two = config(user={"token": "t-bob"}, name="d")
    both = {key: config()[key] + two[key] for key in ("contexts", "clusters", "users")}
    return [
        ("kubeadm: RSA in PKCS #1", config(user=client(rsa_key(), traditional)), "carl"),
        ("k3s: EC in SEC 1", config(user=client(p256, traditional)), "carl"),
        ("Talos: Ed25519", config(user=client(ed25519.Ed25519PrivateKey.generate())), "carl"),
        ("a client chain", config(user=embedded(chained, sub_ca.cert)), "carl"),
        ("AKS: a certificate and a token", config(user={**client(p256), "token": "t-ann"}), "carl"),
        (
            "a certificate and a password",
            config(user={**client(p256), "username": "u", "password": "p"}),
            "carl",
        ),
        ("the issuing CA alone", trusting(site.issuing.cert, "alone.test"), "ann"),
        ("the issuing CA, served too", trusting(site.issuing.cert, "chain.test"), "ann"),
        ("the root", trusting(site.root.cert, "chain.test"), "ann"),
        ("the server's own certificate", trusting(site.leaf.cert, "alone.test"), "ann"),
        ("a bundle with comments", trusting("# Főtanúsítvány\n".encode() + site.root.cert + ca.cert), "ann"),
        ("a bundle with CRLF", trusting(ca.cert.replace(b"\n", b"\r\n")), "ann"),
        ("wrapped base64", config({CA_DATA: base64.encodebytes(ca.cert).decode()}), "ann"),
        ("a trailing slash", config({"server": f"{site.plane.server}/"}), "ann"),
        ("an IP as tls-server-name", config({"tls-server-name": "127.0.0.1"}), "ann"),
        ("the second context", {**two, **both}, "bob"),
        ("an EKS name", config(name="arn:aws:eks:eu-west-1:1:cluster/a"), "ann"),
        ("empty sections", config(user={"token": "t-ann", "exec": None, "as": ""}, preferences=None), "ann"),
        (
            "verification left on",
            text.replace("    server:", "    insecure-skip-tls-verify: off\n    server:").encode(),
            "ann",
        ),
        ("JSON", json.dumps(config(), indent="\t").encode(), "ann"),
        ("BOM and CRLF", f"---\n{text}".replace("\n", "\r\n").encode("utf-8-sig"), "ann"),
        ("PowerShell: UTF-16", text.encode("utf-16"), "ann"),
    ]


ID_TOKEN = id_token(name="Иван Петров")
