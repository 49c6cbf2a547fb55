"""What an apiserver says of itself: its version, and the APIs that it serves."""

import re
from collections.abc import Sequence

from syncer.kube.client import Client
from syncer.kube.errors import KubeError, OverLimit, parsing

_OLDEST_MINOR = 21


async def refuse_if_too_old(client: Client) -> None:
    """A server that does not report its version is accepted."""
    try:
        answer = await client.request("get", "/version")
    except KubeError:
        return
    named = re.match(r"v1\.(\d{1,3})\.", str(answer.get("gitVersion")))
    if named and int(named[1]) < _OLDEST_MINOR:
        raise OverLimit(f"it runs Kubernetes 1.{named[1]}, and the oldest supported is 1.{_OLDEST_MINOR}")


async def serves_any(client: Client, collections: Sequence[str]) -> bool:
    """A missing API and a gateway with no route both answer 404. Only discovery tells them apart."""
    if any(path.startswith("/api/") for path in collections):
        return True
    groups = await client.request("get", "/apis")
    with parsing():
        served = {f"/apis/{each['groupVersion']}" for group in groups["groups"] for each in group["versions"]}
        if not served:
            raise ValueError("no API groups")
    for path in collections:
        if (api := "/".join(path.split("/")[:4])) in served:
            resources = await client.request("get", api)
            with parsing():
                if path.rpartition("/")[2] in {each["name"] for each in resources["resources"]}:
                    return True
    return False
