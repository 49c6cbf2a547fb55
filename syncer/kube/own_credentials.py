"""The operator's own kubeconfig, or the pod's service account. These may use plugins and files."""

import asyncio
import contextlib
import functools
import os
import ssl
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import structlog

from syncer import pki, yamltext
from syncer.kube.endpoint import Endpoint, tls_context
from syncer.kube.errors import Unusable

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_TOKEN_REFRESH = 30.0
log = structlog.get_logger()


def pod_namespace() -> str | None:
    return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else None


async def load(kubeconfig: str | None, context: str | None) -> Endpoint:
    path = kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if not path and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
            return await _in_cluster()
        return await _from_file(path or "~/.kube/config", context)
    except Unusable:
        raise
    except Exception as error:  # the loader raises whatever a malformed file makes it trip over
        detail = getattr(error, "problem", None) or error  # a YAML error would quote the file
        raise Unusable(f"{path or 'the default configuration'} cannot be used: {detail}") from None


async def _in_cluster() -> Endpoint:
    from kubernetes_asyncio import client, config  # slow to import, and `--help` does not need it

    settings = client.Configuration()
    config.load_incluster_config(client_configuration=settings)
    tls = tls_context(Path(str(settings.ssl_ca_cert)).read_text(), None)
    token = functools.partial(settings.get_api_key_with_prefix, "BearerToken")
    return Endpoint(str(settings.host), tls, authorization=_refreshing(await token(), token))


async def _from_file(path: str, context: str | None) -> Endpoint:
    from kubernetes_asyncio import client, config

    parts = [Path(part).expanduser() for part in path.split(os.pathsep) if part]
    if not (sizes := [part.stat().st_size for part in parts if part.exists()]):
        raise Unusable(f"{path} does not exist; name the super cluster's kubeconfig")
    if max(sizes) > yamltext.MAX_BYTES:
        raise Unusable(f"{path} is larger than the limit of 1 MiB")
    settings = client.Configuration()
    # The loader writes embedded keys to files, and leaves them there.
    with contextlib.ExitStack() as cleanup:
        folder = None
        with contextlib.suppress(
            OSError
        ):  # on a read-only disk, a kubeconfig that embeds nothing still works
            memory = "/dev/shm" if sys.platform == "linux" else None
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(dir=memory))
        loader = await config.load_kube_config(path, context, settings, False, folder)
        files = (settings.ssl_ca_cert, settings.cert_file, settings.key_file)
        authority, cert, key = (Path(file).read_bytes() if file else b"" for file in files)
    tls = tls_context(authority.decode("ascii", "ignore"), pki.KeyPair(cert, key) if cert else None)
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE

    async def reload_token() -> str | None:
        await loader._load_authentication()  # its public methods want the files that are gone by now
        return loader.token

    token = await settings.get_api_key_with_prefix("BearerToken")
    return Endpoint(
        str(settings.host),
        tls,
        authorization=_refreshing(token, reload_token) if token else None,
        server_name=settings.tls_server_name,
        proxy=settings.proxy,
    )


def _refreshing(
    token: str | None, reload: Callable[[], Awaitable[str | None]]
) -> Callable[[], Awaitable[str | None]]:
    loaded, lock = time.monotonic(), asyncio.Lock()

    async def current() -> str | None:
        nonlocal token, loaded
        async with lock:
            if time.monotonic() - loaded > _TOKEN_REFRESH:
                try:
                    token = await reload()
                except Exception as error:  # the old token may still be good
                    log.warning("cannot renew the token for super", error=type(error).__name__)
                loaded = time.monotonic()
        return token and token.strip()

    return current
