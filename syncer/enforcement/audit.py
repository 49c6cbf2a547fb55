"""Keeps each tenant's condition OnlyOfferedVolumes. It names what got past the webhook, and deletes nothing.

What a tenant was once offered is stored in its TenantStatus, since a copy in the tenant can be forged.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping

import structlog

from syncer.enforcement.owners import Owners, origins_of
from syncer.kube.errors import ApiError, KubeError
from syncer.rules import enforcement
from syncer.rules.enforcement import ATTRIBUTES_CLASS, OwningPod, Requested
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.policy import Policy
from syncer.rules.shards import Shard
from syncer.rules.status.conditions import PENDING, Condition, Type
from syncer.rules.status.model import TenantStatus
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.supercluster.cluster import Super
from syncer.supercluster.counterparts import Counterparts, Volume
from syncer.tenant.worker import Worker

Claims = dict[Requested, list[str]]  # the keys of claims in super, by class
_VOLUMES, _TENANTS = "volumes", "tenants"  # the controller's keys
_SUBJECT = "audit"
log = structlog.get_logger()


class Audit:
    """For the leader."""

    def __init__(
        self,
        in_super: Super,
        shard: Shard,
        counterparts: Counterparts,
        workers: Mapping[str, Worker],
        stored_status: Callable[[Worker], TenantStatus | None],
    ) -> None:
        self._roster, self._owners = in_super.roster, Owners(in_super, shard)
        self._counterparts, self._workers, self._stored_status = counterparts, workers, stored_status
        self._classes = self._owners.catalogs[STORAGE_CLASS.name]
        self._claims: dict[str, Claims] | None = None  # by claim scope; None while super's claims are unknown
        self._pods: dict[OwningPod, tuple[str, ...] | None] = {}  # their claim scopes; None if it has gone
        self._unread_pods: dict[str | None, Condition] = {}  # by the claim scope that they may be of
        self._loaded: weakref.WeakSet[Worker] = weakref.WeakSet()  # those whose `ever_offered` is complete
        self._awaiting_copies: weakref.WeakSet[Worker] = weakref.WeakSet()  # whose copies have yet to be read
        self._controller = controller = Controller("audit", self._reconcile, log)
        for source in (counterparts.volumes_changed, self._roster.changed):
            controller.watch(source, _VOLUMES, after=timings.ENFORCEMENT_STATUS)
        for catalog in self._owners.catalogs.values():
            controller.watch(catalog.touched, _VOLUMES, after=timings.ENFORCEMENT_STATUS)
            controller.watch(catalog.changed, _TENANTS)
        controller.watch(self._roster.changed, _TENANTS)

    async def run(self) -> None:
        try:
            await self._classes.until_ready()
            await self._controller.run(_VOLUMES, _TENANTS)
        finally:
            self._claims = None
            for worker in self._workers.values():
                worker.status.set_condition(Type.ONLY_OFFERED_VOLUMES, _SUBJECT, None)

    async def _reconcile(self, key: str) -> Result:
        is_wanted = enforcement.is_wanted(self._roster.settings)
        if key == _VOLUMES:
            self._claims = await self._sort_claims() if is_wanted else None
            self._controller.queue.add(_TENANTS)
            return RequeueAfter(timings.REQUEUE.longest) if is_wanted and self._unread_pods else None
        conditions = {worker: self._audit(worker) for worker in self._workers.values()}
        for worker, condition in conditions.items():
            worker.status.set_condition(Type.ONLY_OFFERED_VOLUMES, _SUBJECT, condition)
        # It repeats to reach workers that start, or connect, after the roster has changed.
        return RequeueAfter(timings.ENFORCEMENT_STATUS) if is_wanted or any(conditions.values()) else None

    async def _sort_claims(self) -> dict[str, Claims] | None:
        if (volumes := self._counterparts.volumes()) is None:
            error = self._counterparts.claims_error
            is_forbidden = isinstance(error, ApiError) and error.status == 403
            return None if is_forbidden else self._claims  # an outage of super must not end a finding
        alike: dict[Volume, list[str]] = defaultdict(list)
        for key, volume in volumes:
            # An unbound claim of a class that super lacks will get no volume.
            if volume.is_bound or volume.class_name in self._classes.informer.items:
                alike[volume].append(key)
        self._pods = {each.pod: self._pods[each.pod] for each in alike if each.pod and each.pod in self._pods}
        self._unread_pods = {}
        claims: dict[str, Claims] = defaultdict(lambda: defaultdict(list))
        for volume, keys in alike.items():
            names = {STORAGE_CLASS.name: volume.class_name, ATTRIBUTES_CLASS: volume.attributes_class}
            classes = [Requested(kind, name) for kind, name in names.items() if name]
            for scope in await self._scopes_of(volume, classes):
                for each in classes:
                    claims[scope][each] += keys
        return claims

    async def _scopes_of(self, volume: Volume, classes: list[Requested]) -> tuple[str, ...]:
        if (pod := volume.pod) is None:
            return volume.claim_scopes
        if pod not in self._pods and (suspects := self._owners.suspects(pod, volume.claim_scopes, classes)):
            # After one failure, the other pods wait for the next round too.
            problem = next(iter(self._unread_pods.values()), None) or await self._read(pod)
            if problem:
                self._unread_pods |= {member.registration.claim_scope: problem for member in suspects}
        scopes = self._pods.get(pod, ())
        return volume.claim_scopes if scopes is None else scopes

    async def _read(self, pod: OwningPod) -> Condition | None:
        """Returns the problem, if it cannot be read."""
        try:
            found = await self._owners.read(pod)
        except KubeError as error:
            return enforcement.unreadable("the pod of an ephemeral volume", error)
        self._pods[pod] = tuple(each.claim_scope for each in origins_of(found)) if found else None
        return None

    def _audit(self, worker: Worker) -> Condition | None:
        registration, policy, _ = worker.member
        scope = registration.claim_scope
        if not (scope and policy and enforcement.is_asked_for(policy)):
            worker.status.ever_offered = None
            self._loaded.discard(worker)
            return None
        self._counterparts.need()
        ever_offered = self._remember_offer(worker, policy)
        if self._claims is None:
            error = self._counterparts.claims_error
            return enforcement.unreadable("claims", error) if error else PENDING
        claims, offers = self._claims.get(scope, {}), self._owners.offers(policy)
        if classes := enforcement.never_offered(
            claims, offers, registration.is_own_class, ever_offered or ()
        ):
            found = enforcement.unoffered_volume(registration.id, {each: claims[each] for each in classes})
            return PENDING if ever_offered is None else found
        if registration.why_out_of_reach:  # then finding nothing proves nothing
            return Condition("OutOfReach", registration.why_out_of_reach, status=None)
        return self._unread_pods.get(scope, enforcement.ONLY_OFFERED)

    def _remember_offer(self, worker: Worker, policy: Policy) -> tuple[str, ...] | None:
        """Every class that the tenant has been offered, or None while that is not known."""
        earlier = worker.status.ever_offered if worker in self._loaded else self._load(worker)
        if earlier is None:
            return None
        self._loaded.add(worker)
        if worker in self._awaiting_copies and (withdrawn := _withdrawn_copies(worker)) is not None:
            self._awaiting_copies.remove(worker)
            earlier += withdrawn
        names = enforcement.remember(earlier, enforcement.offered_names(self._owners.offers(policy).values()))
        if names != worker.status.ever_offered:
            worker.status.ever_offered = names
            worker.changed.fire()
        return names

    def _load(self, worker: Worker) -> tuple[str, ...] | None:
        """With nothing stored, as when the policy is new, the tenant's copies are taken on trust."""
        if (stored := self._stored_status(worker)) is None:
            return None
        in_memory = worker.status.ever_offered  # from an earlier term as the leader
        if "everOffered" in stored or in_memory is not None:
            return (*stored.get("everOffered", ()), *(in_memory or ()))
        withdrawn = _withdrawn_copies(worker)
        if withdrawn is None and worker.state == "syncing":
            return None
        if withdrawn is None and not stored.get("classes"):
            self._awaiting_copies.add(worker)
        last_seen = (each["name"] for each in stored.get("classes", ()) if each["status"] != "tenant-made")
        return (*last_seen, *(withdrawn or ()))


def _withdrawn_copies(worker: Worker) -> tuple[str, ...] | None:
    """None until the tenant's classes have been read."""
    available = worker.session.available if worker.session else None
    return None if available is None else tuple(filter(available.is_withdrawn, available.present))
