"""One tenant's whole life. Cancelling `run` ends its tasks and closes its sockets."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from syncer.kube import kubeconfig
from syncer.kube.client import Client
from syncer.kube.endpoint import Endpoint
from syncer.kube.errors import KubeError, Unreachable, Unusable
from syncer.kube.pacing import reconnect_delay
from syncer.kube.throttle import Urgency
from syncer.kube.version import refuse_if_too_old
from syncer.rules.messages.text import Notice
from syncer.source.platforms.base import Registration
from syncer.source.roster import Member
from syncer.tenant.context import Context, Shared
from syncer.tenant.health import Health, State
from syncer.tenant.session import Session

T = TypeVar("T")


def endpoint_of(registration: Registration) -> Endpoint:
    if registration.kubeconfig is None:
        raise Unusable(registration.problem or "its kubeconfig has not been read")
    try:
        return kubeconfig.parse(registration.kubeconfig, registration.correct_server)
    except KubeError:
        raise
    except OSError as error:  # our own trouble, such as too many open files
        raise Unreachable(f"its credentials cannot be loaded: {error.strerror}") from None
    except Exception as error:  # no text may stop the fleet; nor be quoted, since it may be a credential
        raise Unusable(f"the kubeconfig is malformed ({type(error).__name__})") from None


def _is_workable(member: Member) -> bool:
    registration = member.registration
    is_read = registration.kubeconfig is not None or registration.problem is not None
    return is_read and member.policy is not None and not member.is_paused


class Worker:
    def __init__(self, shared: Shared, member: Member) -> None:
        self.member = member
        self.session: Session | None = None
        self._shared = shared
        self._log = structlog.get_logger().bind(tenant=member.registration.id)
        self._health = Health(member.registration.id, self._log, self._announce)

    @property
    def state(self) -> State:
        if self.member.is_paused:
            return "paused"
        return self._health.trouble or ("synced" if self.session and self.session.is_synced else "syncing")

    def adapt(self, member: Member) -> bool:
        """Take a new policy or new credentials in stride. False if it takes a new worker."""
        old, new = self.member.registration, member.registration
        if (old.about, old.claim_scope, old.problem) != (new.about, new.claim_scope, new.problem):
            return False
        if _is_workable(member) != _is_workable(self.member):
            return False
        if self.session is None or member.policy is None:
            self.member = member if old.kubeconfig == new.kubeconfig else self.member
            return self.member is member
        context = self.session.context
        if old.kubeconfig != new.kubeconfig:
            try:
                endpoint = endpoint_of(new)
            except KubeError:
                return False
            if not endpoint.same_server(context.client.endpoint):
                return False
            context.client.rotate(endpoint)
            self._log.info("the tenant's credentials changed")
        self.member = member
        context.registration, context.policy, context.policy_is_current = (
            new,
            member.policy,
            member.is_current,
        )
        context.changed.fire()
        return True

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._shared.leadership.during(self._take_over))
                if _is_workable(self.member):
                    await self._connect()
                elif self.member.policy is None:
                    self._log.warning("waiting for the labels that decide the tenant's policy")
        finally:
            self.session = None
            self._health.close()

    async def _take_over(self) -> None:
        self._health.repeat()

    async def _connect(self) -> None:
        await self._shared.throttle.let_pass(Urgency.NEW_TENANT)
        try:
            endpoint = await self._persist(self._load_credentials, Unreachable)
        except KubeError as error:  # it takes another kubeconfig, and so another worker
            self._health.note("connection", error)
            return
        async with Client(endpoint, "tenant", self._shared.throttle) as client:
            uid = await self._persist(lambda: self._identify(client), KubeError)
            self._health.note("connection", None)
            registration, policy, is_current = self.member
            if policy:
                context = Context(
                    self._shared, client, self._log, self._health, registration, policy, is_current
                )
                self.session = Session(context)
                with self._shared.doubles.connected(registration.id, self._health, uid, endpoint.authority):
                    await self.session.run()

    async def _load_credentials(self) -> Endpoint:
        return endpoint_of(self.member.registration)

    async def _identify(self, client: Client) -> str | None:
        uid = await self._shared.super.refuse_itself(client, self.member.registration)
        await refuse_if_too_old(client)
        return uid

    async def _persist(self, attempt: Callable[[], Awaitable[T]], passing: type[KubeError]) -> T:
        failures = 0
        while True:
            try:
                return await attempt()
            except passing as error:
                failures += 1
                self._health.note("connection", error)
                await asyncio.sleep(max(reconnect_delay(failures), error.retry_after))

    def _announce(self, topic: str, notice: Notice | None) -> None:
        registration = self.member.registration
        if notice is None or self._shared.leadership:
            self._shared.reporter.keep(f"{topic} {registration.id}", registration.about, notice, self._log)
