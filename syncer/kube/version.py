"""The oldest Kubernetes that is supported."""

import re

from syncer.kube.client import Client
from syncer.kube.errors import KubeError, OverLimit

_OLDEST_MINOR = 21


async def refuse_if_too_old(client: Client) -> None:
    """A server that will not say gets the benefit of the doubt."""
    try:
        named = re.match(r"v1\.(\d{1,3})\.", await client.version())
    except KubeError:
        return
    if named and int(named[1]) < _OLDEST_MINOR:
        raise OverLimit(f"it runs Kubernetes 1.{named[1]}, and the oldest supported is 1.{_OLDEST_MINOR}")
