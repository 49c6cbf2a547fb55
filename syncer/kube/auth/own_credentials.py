"""The operator's own credentials: the pod's service account, or a kubeconfig that may use plugins and files.

kubernetes_asyncio finds the service account, and supplies and renews tokens. Certificates never reach it,
because it would leave their keys in temporary files. Nor does the `oidc` provider: it would use up the
refresh token, at an issuer whose certificate it does not verify.
"""

import asyncio
import base64
import functools
import os
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import orjson
import structlog

from syncer import pki
from syncer.kube.auth import exec_plugin, fields, own_kubeconfig
from syncer.kube.auth.fields import Section
from syncer.kube.endpoint import Endpoint
from syncer.kube.errors import KubeError, Unusable

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_TOKEN_REFRESH = 30.0  # seconds, for credentials that do not say when they expire
_TOKEN_KEYS = ("token", "tokenFile", "username", "password", "auth-provider")
_CERTIFICATE_KEYS = ("client-certificate", "client-certificate-data")
log = structlog.get_logger()


@dataclass(frozen=True)
class _Credentials:
    header: str | None = field(repr=False)  # the value of Authorization
    identity: pki.KeyPair | None = None
    expires: float | None = None  # Unix time

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


def pod_namespace() -> str | None:
    return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else None


async def load(kubeconfig: str | None, context: str | None) -> Endpoint:
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if not paths and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return await _in_cluster()
    return await _from_kubeconfig(own_kubeconfig.current(paths or "~/.kube/config", context))


async def _in_cluster() -> Endpoint:
    from kubernetes_asyncio import client, config  # slow to import, and `--help` does not need it

    settings = client.Configuration()
    try:
        config.load_incluster_config(client_configuration=settings)
        authority = fields.authority(Path(str(settings.ssl_ca_cert)).read_bytes())
    except (config.ConfigException, OSError) as error:
        raise Unusable(f"the pod's service account cannot be used: {error}") from None

    async def read() -> _Credentials:
        try:
            return _Credentials(_header(await settings.get_api_key_with_prefix("BearerToken")))
        except (config.ConfigException, OSError) as error:
            raise Unusable(f"the pod's token cannot be read: {error}") from None

    return await _renewing(str(settings.host), functools.partial(fields.tls, authority), read)


async def _from_kubeconfig(chosen: own_kubeconfig.Context) -> Endpoint:
    cluster, user = chosen.cluster, chosen.user
    server = fields.server(cluster)
    address = str(server).rstrip("/")
    proxy = own_kubeconfig.proxy_for(server, fields.text(cluster, "proxy-url"), os.environ)
    for key in fields.IMPERSONATION:
        if user.get(key):
            raise Unusable(f"the kubeconfig's {key} asks for impersonation, which is not supported")
    if server.scheme == "http":  # such as `kubectl proxy`. kubectl sends no credentials in the clear either
        return Endpoint(address, fields.tls("", None), proxy=proxy)
    bundle = own_kubeconfig.content(cluster, "certificate-authority")

    def tls(identity: pki.KeyPair | None) -> ssl.SSLContext:
        context = fields.tls(fields.authority(bundle), identity)
        if fields.is_true(cluster, "insecure-skip-tls-verify"):
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context

    async def read() -> _Credentials:
        # As in kubectl, a plugin runs only for a user who has nothing else.
        if user.get("exec") and not any(user.get(key) for key in (*_TOKEN_KEYS, *_CERTIFICATE_KEYS)):
            return _from_plugin(await exec_plugin.run(user["exec"], cluster, bundle))
        cert = own_kubeconfig.content(user, "client-certificate")
        identity = fields.identity(cert, own_kubeconfig.content(user, "client-key")) if cert else None
        if _oidc_config(user) is not None and not (user.get("token") or user.get("tokenFile")):
            return replace(_from_oidc(_oidc_config(chosen.saved_user()) or {}), identity=identity)
        return _Credentials(await _authorization(user), identity)

    return await _renewing(address, tls, read, fields.server_name(cluster), proxy)


def _from_plugin(status: exec_plugin.ExecCredentialStatus) -> _Credentials:
    cert, key = status.client_certificate_data or "", status.client_key_data or ""
    return _Credentials(
        _header(status.token and f"Bearer {status.token}"),
        fields.identity(cert.encode(), key.encode()),
        status.expiration_timestamp.timestamp() if status.expiration_timestamp else None,
    )


def _oidc_config(user: Section) -> Section | None:
    provider = user.get("auth-provider")
    if not isinstance(provider, dict) or provider.get("name") != "oidc":
        return None
    config = provider.get("config")
    return config if isinstance(config, dict) else {}


def _from_oidc(config: Section) -> _Credentials:
    """The id-token that kubectl saved. Only its expiry is read: the apiserver verifies it."""

    def unusable(problem: str) -> Unusable:
        advice = "run kubectl once, which renews it, or use an exec plugin"
        return Unusable(f"the kubeconfig's oidc id-token {problem}; {advice}")

    if not (token := fields.text(config, "id-token")):
        raise unusable("is missing")
    try:
        _, payload, _ = token.split(".")
        claims = orjson.loads(base64.urlsafe_b64decode(payload + "=="))
    except ValueError:
        claims = None
    if not isinstance(claims, dict) or not isinstance(expires := claims.get("exp"), int | float | None):
        raise unusable("is not a JWT")
    if expires is not None and expires <= time.time():
        raise unusable("has expired")
    return _Credentials(_header(f"Bearer {token}"), expires=expires)


async def _authorization(user: Section) -> str | None:
    """The header for a token, a token file, a password or an auth provider other than `oidc`."""
    if not (given := {key: user[key] for key in _TOKEN_KEYS if user.get(key)}):
        return None
    from kubernetes_asyncio import client, config

    if _oidc_config(user) is not None:  # beside a token, which kubectl prefers
        del given["auth-provider"]
    if os.access(given.get("tokenFile", ""), os.R_OK):
        given.pop("token", None)  # kubectl prefers the file, and the library the token
    settings = client.Configuration()
    document = {
        "current-context": "own",
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        "clusters": [{"name": "own", "cluster": {"server": ""}}],
        "users": [{"name": "own", "user": given}],
    }
    source = "auth-provider" if "auth-provider" in given else next(iter(given))
    try:
        await config.load_kube_config_from_dict(document, client_configuration=settings)
    except Exception as error:  # the library lets through whatever a file or a command causes
        raise Unusable(f"the kubeconfig's {source} cannot be used: {error}") from None
    header = await settings.get_api_key_with_prefix("BearerToken")
    if not header and source in ("auth-provider", "tokenFile"):
        raise Unusable(f"the kubeconfig's {source} gives no token; it is empty, or not supported")
    return _header(header)


def _header(value: str | None) -> str | None:
    return fields.checked_token(value.strip()) if value else None


async def _renewing(
    server: str,
    tls: Callable[[pki.KeyPair | None], ssl.SSLContext],
    read: Callable[[], Awaitable[_Credentials]],
    server_name: str | None = None,
    proxy: str | None = None,
) -> Endpoint:
    """An endpoint that reloads its credentials before a request, if they are due for renewal."""
    current = await read()
    due, lock = _next_renewal(current), asyncio.Lock()
    problem = ""  # why the last renewal failed

    async def renew() -> None:
        nonlocal current, due, problem
        try:
            new = await read()
            if new.identity != current.identity:
                # aiohttp pools connections by context, so none with the old certificate is used again.
                endpoint.tls = tls(new.identity)
            current, problem = new, ""
        except KubeError as error:  # the old ones may still be good
            if str(error) != problem:
                log.warning("cannot renew the credentials for super", error=str(error))
            problem = str(error)
        finally:
            due = _next_renewal(current)

    async def authorization() -> str | None:
        # While the old credentials last, a slow plugin holds up only the request that runs it.
        if current.has_expired or not lock.locked():
            async with lock:
                if time.time() >= due:
                    await renew()
        if problem and current.has_expired:
            raise Unusable(problem)
        return current.header

    endpoint = Endpoint(server, tls(current.identity), "", authorization, server_name, proxy)
    return endpoint


def _next_renewal(credentials: _Credentials) -> float:
    """Halfway to the expiry each time, since a caching plugin returns the old token until near its end."""
    now = time.time()
    if credentials.expires is None:
        return now + _TOKEN_REFRESH
    left = credentials.expires - now
    return now + (left if 0 < left < 1 else max(left / 2, 1))
