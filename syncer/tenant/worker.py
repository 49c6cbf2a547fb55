"""One tenant's whole life. Cancelling `run` ends its tasks and closes its sockets."""

import time

import structlog

from syncer.kube import discovery
from syncer.kube.auth import kubeconfig
from syncer.kube.client import Client
from syncer.kube.endpoint import Endpoint
from syncer.kube.errors import KubeError, Unreachable, Unusable
from syncer.rules.objects import digest
from syncer.rules.status import conditions as derive
from syncer.rules.status.conditions import STARTING, State
from syncer.rules.status.model import Observation
from syncer.runtime import timings
from syncer.runtime.retry import Retryable, retrying
from syncer.runtime.scheduler import Priority
from syncer.runtime.signals import Signal, Wakeup
from syncer.runtime.tasks import forever, scoped_tasks
from syncer.supercluster.identity import ClusterId
from syncer.supercluster.platforms.base import Registration
from syncer.supercluster.roster import Member
from syncer.tenant.context import Tenant
from syncer.tenant.reporting.events import OperatorEvents
from syncer.tenant.session import Dependencies, Session
from syncer.tenant.status import Status

_CONNECTION = "connection"
_ANOTHER_CLUSTER = "another cluster answers at its address"


def endpoint_of(registration: Registration) -> Endpoint:
    if registration.kubeconfig is None:
        raise Unusable(registration.problem or "its kubeconfig has not been read")
    try:
        return kubeconfig.parse(registration.kubeconfig, registration.correct_server)
    except KubeError:
        raise
    except OSError as error:  # our own trouble, such as too many open files
        raise Unreachable(f"its credentials cannot be loaded: {error.strerror}") from None
    except Exception as error:  # its text is not quoted or logged, since it may hold a credential
        raise Unusable(f"the kubeconfig is malformed ({type(error).__name__})") from None


def _is_workable(member: Member) -> bool:
    registration = member.registration
    is_read = registration.kubeconfig is not None or registration.problem is not None
    return is_read and member.policy is not None and not member.is_paused


class Worker:
    def __init__(self, shared: Dependencies, member: Member) -> None:
        self.member, self.status = member, Status()
        self.session: Session | None = None
        self.changed: Signal[[]] = Signal()  # its policy or its usage
        self.cluster = ""  # a digest that identifies its apiserver, once that has answered
        self._shared = shared
        self._log = structlog.get_logger().bind(tenant=member.registration.id)
        self.operator_events = OperatorEvents(
            member.registration, self._policy_name, self.status, shared.reporter, shared.leadership, self._log
        )
        self._cluster: ClusterId | None = None
        self._cluster_changed = Wakeup()
        self.status.begin_check(STARTING)

    @property
    def state(self) -> State:
        return derive.state(self.status.conditions, self.member.is_paused)

    def until_work_is_slow(self) -> float:
        """The seconds until the work that is under way has lasted long enough to be reported, if any is."""
        is_syncing = self.state == "syncing"
        return self.status.syncing_since + timings.SLOW_WORK - time.monotonic() if is_syncing else 0

    def observe(self, super_error: str | None) -> Observation:
        member, session = self.member, self.session
        return Observation(
            tenant=member.registration.id,
            registered_by=member.registration.about,
            policy=member.policy,
            conditions=self.status.conditions,
            is_paused=member.is_paused,
            unchecked=self.status.unchecked,
            available=session.available if session else None,
            usage=session.tenant.usage.by_class if session and session.tenant.usage.is_current else None,
            claims=session.tenant.usage.claims if session and session.tenant.usage.is_current else None,
            ever_offered=self.status.ever_offered,
            has_webhook=session is not None and session.has_webhook,
            super_error=super_error,
        )

    def update(self, member: Member) -> bool:
        """Take up a new policy or new credentials while running. False if the change needs a new worker."""
        old, new = self.member.registration, member.registration
        if (old.about, old.claim_scope, old.problem) != (new.about, new.claim_scope, new.problem):
            return False
        if _is_workable(member) != _is_workable(self.member):
            return False
        if old.kubeconfig != new.kubeconfig and not self._rotate_credentials(new):
            return False
        self.member = member
        if self.session and member.policy:
            tenant = self.session.tenant
            tenant.registration, tenant.policy = new, member.policy
            tenant.policy_is_current = member.is_current
            tenant.changed.fire()
        self.changed.fire()
        return True

    async def run(self) -> None:
        with self.operator_events.following():
            if self.member.policy is None:
                self._log.warning("waiting for what decides the tenant's policy")
            if _is_workable(self.member):
                attempts = retrying(self._log, "session", on_failure=self._connection_failed)
                await attempts(self._connect_and_serve)
            await forever()

    async def _connect_and_serve(self) -> None:
        shared, client = self._shared, None
        try:
            async with shared.scheduler.slot(Priority.NORMAL):
                try:
                    client = Client(endpoint_of(self.member.registration), "tenant", self._verify)
                except Unusable as error:  # only another kubeconfig helps, and it gets a new worker
                    self._connection_failed(error)
                else:
                    self._cluster = None
                    await client.connections.verify()
                    await discovery.refuse_if_too_old(client)
            await (self._serve(client) if client else forever())
        finally:
            self.session = None
            if client:
                await client.connections.close()

    async def _serve(self, client: Client) -> None:
        """Runs a session, until another cluster answers at this address and its caches are wrong."""
        shared, (registration, policy, is_current) = self._shared, self.member
        if policy is None or self._cluster is None:
            return
        self.status.clear(but={STARTING})
        tenant = Tenant(registration, policy, is_current, client, self._log, self.status, shared.scheduler)
        self.session, self._cluster_changed = Session(tenant, self.operator_events, shared), Wakeup()
        # The CA is part of it, since a cluster that was restored from another's backup has that one's uid.
        self.cluster = digest([self._cluster.uid or registration.id, client.endpoint.authority])
        with (
            shared.duplicates.connected(self.cluster, registration.id, self.status),
            tenant.usage.changed.connected(lambda _: self.changed.fire()),
            tenant.usage.recounted.connected(self.changed.fire),
        ):
            async with scoped_tasks() as tasks:
                tasks.create_task(self.session.run())
                await self._cluster_changed.wait()
        raise Unreachable(_ANOTHER_CLUSTER)

    async def _verify(self, client: Client) -> None:
        known = self._cluster
        found = await self._shared.identity.refuse_super(client, self.member.registration, known)
        if known and known.uid and found.uid and found != known:
            self._cluster_changed.set()
            raise Unreachable(_ANOTHER_CLUSTER)
        self._cluster = found if found.uid or not known else known

    def _connection_failed(self, error: Retryable) -> None:
        self.status.set_error(_CONNECTION, error)

    def _rotate_credentials(self, registration: Registration) -> bool:
        if self.session is None:
            return False
        try:
            endpoint, client = endpoint_of(registration), self.session.tenant.client
        except KubeError:
            return False
        if endpoint.same_server(client.endpoint):
            client.connections.rotate(endpoint)
            self._log.info("the tenant's credentials changed")
        return client.endpoint is endpoint

    def _policy_name(self) -> str:
        return self.member.policy.name if self.member.policy else ""
