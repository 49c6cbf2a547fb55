"""With `shareCatalogue`, keeps the catalogue where every user of the tenant can read it."""

from collections.abc import Callable

from syncer.kube.client import Client, Json, core
from syncer.kube.errors import ApiError, parsing
from syncer.rules import objects
from syncer.runtime import timings
from syncer.runtime.controller import RequeueAfter, Result
from syncer.runtime.scheduler import Priority
from syncer.runtime.signals import Wakeup
from syncer.tenant.conflicts import ConflictBackoff
from syncer.tenant.context import Tenant
from syncer.tenant.reporting.record import Record

NAME, NAMESPACE, KEY = "class-syncer-catalogue", "kube-public", "catalogue"
_RBAC = "rbac.authorization.k8s.io"
_PATHS = {
    "ConfigMap": core("configmaps", NAMESPACE),
    "Role": f"/apis/{_RBAC}/v1/namespaces/{NAMESPACE}/roles",
    "RoleBinding": f"/apis/{_RBAC}/v1/namespaces/{NAMESPACE}/rolebindings",
}
_ABOUT = objects.reference("v1", "ConfigMap", NAME, namespace=NAMESPACE)
_RETRY_UNREAD, _RETRY_FORBIDDEN = 2, 60  # seconds


def _wanted(text: str) -> dict[str, Json]:
    """By kind, in the order of writing: the apiserver accepts a binding only once its Role is right."""
    return {
        "ConfigMap": {"data": {KEY: text}},
        "Role": {
            "rules": [
                {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [NAME], "verbs": ["get"]}
            ]
        },
        "RoleBinding": {
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": NAME},
            "subjects": [{"apiGroup": _RBAC, "kind": "Group", "name": "system:authenticated"}],
        },
    }


async def _read(client: Client) -> tuple[dict[str, Json], list[str]]:
    """Our objects by kind, and the kinds of which somebody else's has the name."""
    found = {kind: obj for kind, path in _PATHS.items() if (obj := await client.get(path, NAME))}
    with parsing():
        ours = {
            kind: obj for kind, obj in found.items() if objects.labels(obj).get(objects.MANAGED) == "true"
        }
    return ours, [kind for kind in found if kind not in ours]


async def _delete(client: Client, ours: dict[str, Json]) -> None:
    for kind, obj in reversed(ours.items()):
        await client.delete(_PATHS[kind], obj)


async def _write(client: Client, kind: str, found: Json | None, fields: Json) -> None:
    if found and not found.get("immutable") and found.get("roleRef") == fields.get("roleRef"):
        await client.update(_PATHS[kind], {**found, **fields})
        return
    if found:
        await _delete(client, {kind: found})
    metadata = {"name": NAME, "labels": {objects.MANAGED: "true"}}
    await client.create(_PATHS[kind], {"metadata": metadata, **fields})


async def remove(client: Client) -> bool:
    """True if there was anything of ours."""
    ours, _ = await _read(client)
    await _delete(client, ours)
    return bool(ours)


async def until_needed(tenant: Tenant, record: Record) -> None:
    """The record shows whether an earlier daemon shared it, so a tenant that never did costs no request."""
    wakeup = Wakeup()
    with tenant.changed.connected(wakeup.set), record.changed.connected(wakeup.set):
        while not (tenant.policy.share_catalogue or record.is_catalogue_shared):
            await wakeup.wait()


class CatalogueController:
    """It reads its objects at each resync. Watches would cost the tenant three more connections."""

    def __init__(
        self,
        tenant: Tenant,
        record: Record,
        text: Callable[[], str | None],
        conflicts: ConflictBackoff,
        resync_interval: Callable[[], float],
    ) -> None:
        self._tenant, self._record, self._text = tenant, record, text
        self._conflicts, self._resync_interval = conflicts, resync_interval
        self._controller = tenant.controller(
            "catalogue",
            self._reconcile,
            Priority.LOW,
            debounce=timings.DEBOUNCE,
            failure_message="cannot write the shared catalogue",
        )
        self._controller.watch(tenant.changed, KEY, reset_backoff=True)
        self._controller.watch(record.changed, KEY)
        self._shared: str | None = None  # the text as last seen in place
        self._last_warning = ""

    async def run(self) -> None:
        await self._controller.run(KEY)

    async def _reconcile(self, _: str) -> Result:
        is_wanted = self._tenant.policy.share_catalogue
        try:
            return await (self._share() if is_wanted else self._withdraw())
        except ApiError as error:
            if error.status != 403:
                raise
            what = "shareCatalogue is off" if is_wanted else "cannot remove the shared catalogue"
            self._warn_once(
                f"{what}: the credential needs config/tenant-rbac-catalogue.yaml", error=str(error)
            )
            return RequeueAfter(max(self._resync_interval(), _RETRY_FORBIDDEN))

    async def _share(self) -> Result:
        if (text := self._text()) is None:
            return RequeueAfter(_RETRY_UNREAD)
        client = self._tenant.client
        ours, foreign = await _read(client)
        if foreign:  # our binding would show everyone their ConfigMap, or give everyone their Role
            await _delete(client, ours)
            self._shared = None
            self._warn_once(
                f"shareCatalogue is off: an object that is not ours has the name {NAMESPACE}/{NAME}",
                kind=foreign[0],
            )
            return RequeueAfter(self._resync_interval())
        await self._record.set_catalogue_shared(True)
        outdated = {
            kind: fields
            for kind, fields in _wanted(text).items()
            if any(ours.get(kind, {}).get(field) != value for field, value in fields.items())
        }
        if outdated and text == self._shared:
            if wait := self._conflicts.wait_for(NAME):
                return RequeueAfter(wait)
            self._conflicts.count(_ABOUT)
        for kind, fields in outdated.items():
            await _write(client, kind, ours.get(kind), fields)
        self._shared, self._last_warning = text, ""
        return RequeueAfter(self._resync_interval())

    async def _withdraw(self) -> Result:
        if self._record.is_catalogue_shared and self._tenant.policy_is_current:
            if await remove(self._tenant.client):
                self._tenant.log.info("removed the shared catalogue: shareCatalogue is off")
            await self._record.set_catalogue_shared(False)
            self._shared, self._last_warning = None, ""
        return None

    def _warn_once(self, warning: str, **details: str) -> None:
        if warning != self._last_warning:
            self._last_warning = warning
            self._tenant.log.warning(warning, **details)
