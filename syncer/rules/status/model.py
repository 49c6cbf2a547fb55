"""TenantStatus: the model of its `status`, and what the daemon derives that from.

The CRD is generated from the model by `make manifests`, and a string in `Annotated` is a field's description.
health.py and counts.py derive the fields.
"""

from collections.abc import Mapping, Set
from typing import Annotated, NamedTuple, NotRequired, Required, TypedDict

from syncer.rules.available import AvailableClasses
from syncer.rules.classes.retirement import Use
from syncer.rules.objects import Json, digest
from syncer.rules.policy import Policy
from syncer.rules.status.conditions import PROBE, READY, Conditions, State, Type
from syncer.rules.status.stuck import Claims

GROUP, VERSION, KIND, PLURAL = "class-syncer.tenancy.x-k8s.io", "v1alpha1", "TenantStatus", "tenantstatuses"
API_VERSION = f"{GROUP}/{VERSION}"
_LONGEST_NAME = 253
STATUS_TEXT = {True: "True", False: "False", None: "Unknown"}

Time = Annotated[str, {"format": "date-time"}]
Bytes = Annotated[int, {"format": "int64"}]


class Reference(TypedDict):
    apiVersion: str
    kind: str
    namespace: str
    name: str


class StatusCondition(TypedDict):
    type: str
    status: Annotated[str, {"enum": [*STATUS_TEXT.values()]}]
    reason: str
    message: str
    lastTransitionTime: Time


class ClassEntry(TypedDict):
    name: str
    status: Annotated[str, "One of offered, retiring, blocked, tenant-made and missing."]
    claims: NotRequired[Annotated[int, "By the class that each has in super. Absent until they are read."]]
    bytes: NotRequired[Annotated[Bytes, "What those claims ask for."]]
    boundClaims: NotRequired[int]
    boundBytes: NotRequired[Annotated[Bytes, "What the bound ones have got of that."]]
    stuck: NotRequired[int]


# `class` is a keyword, so these two cannot be written as classes.
StuckClaim = TypedDict(
    "StuckClaim",
    {
        "namespace": str,
        "name": str,
        "class": Annotated[str, "The one that it has in super, else the one that it names."],
        "provisioner": str,
        "reason": Annotated[str, "That of its Event."],
        "actor": Annotated[str, "Who can cure it: tenant or operator."],
        "since": Time,
        "message": str,
    },
)
StuckCause = TypedDict(
    "StuckCause",
    {
        "class": NotRequired[Annotated[str, "Absent from a sum over the classes that did not fit."]],
        "provisioner": NotRequired[
            Annotated[str, "Absent from a sum over the provisioners that did not fit."]
        ],
        "reason": str,
        "actor": str,
        "count": int,
    },
)


class RequestedClass(TypedDict):
    name: str
    count: Annotated[int, "The sum of refusals and claims."]
    refusals: NotRequired[Annotated[int, "Classes and claims that admission refused."]]
    claims: NotRequired[Annotated[int, "Claims that name it now."]]
    bytes: NotRequired[Bytes]
    last: Time


class RecentDecision(TypedDict):
    time: Time
    reason: str
    kind: str
    name: str
    message: str
    count: NotRequired[Annotated[int, "Present if it was repeated."]]


class TenantStatus(TypedDict, total=False):
    tenant: Required[Annotated[str, "The tenant's id, as namespace/name."]]
    registeredBy: Annotated[Reference, "The object that registers the tenant, and gets its Events."]
    state: Required[
        Annotated[State, "One of invalid, unauthorized, unreachable, syncing, synced and paused."]
    ]
    policy: Annotated[str, "Empty if no policy matches."]
    mode: Annotated[str, "What happens to tenant-made classes."]
    defaultClass: Annotated[str, "The default class in the tenant."]
    conditions: Annotated[
        list[StatusCondition],
        "Ready is true when everything that is offered is there.",
        {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    ]
    classes: Annotated[list[ClassEntry], "The classes that the tenant has or is offered, as last seen."]
    missingClasses: Annotated[list[ClassEntry], "The classes that its claims have, and the tenant lacks."]
    omittedClasses: Annotated[int, "How many classes did not fit in those two lists."]
    omittedClaims: Annotated[int, "How many claims those classes have."]
    stuck: Annotated[int, "How many claims are stuck, as last seen. Absent until they are read."]
    stuckClaims: Annotated[list[StuckClaim], "The oldest 20 of them."]
    stuckByCause: Annotated[list[StuckCause], "All of them, counted by cause."]
    everOffered: Annotated[
        list[str], "With claims: enforce, every class that it has been offered. It may keep volumes on these."
    ]
    requests: Annotated[
        list[RequestedClass], "The 20 names that the tenant asks for most, and is not offered."
    ]
    recent: Annotated[list[RecentDecision], "The last 20 decisions, oldest first."]


_READY = f'.status.conditions[?(@.type=="{READY}")]'
PRINTER_COLUMNS: list[Json] = [
    {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
    {"name": "State", "type": "string", "jsonPath": ".status.state"},
    {"name": "Reason", "type": "string", "jsonPath": f"{_READY}.reason"},
    {"name": "Since", "type": "date", "jsonPath": f"{_READY}.lastTransitionTime"},
    {"name": "Stuck", "type": "integer", "jsonPath": ".status.stuck"},
    {"name": "Policy", "type": "string", "jsonPath": ".status.policy"},
    {"name": "Mode", "type": "string", "jsonPath": ".status.mode"},
    {"name": "Default", "type": "string", "jsonPath": ".status.defaultClass"},
    {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
]


class Observation(NamedTuple):
    """What the leader sees of one tenant now."""

    tenant: str
    registered_by: Json
    policy: Policy | None  # None while the labels that decide it are unknown
    conditions: Conditions
    is_paused: bool = False
    unchecked: Set[str] = frozenset()  # the controllers that have yet to finish their first pass
    available: AvailableClasses | None = None  # None while its classes or super's are unknown
    usage: Mapping[str, Use] | None = None  # by class; None while its claims are unknown
    claims: Claims | None = None  # likewise
    ever_offered: tuple[str, ...] | None = None  # None until the audit of `claims: enforce` has run
    has_webhook: bool = False
    super_error: str | None = None  # why super's classes cannot be read

    @property
    def is_catching_up(self) -> bool:
        """Whether its copies are still unchecked. The three named here each delay only one condition."""
        return bool(self.unchecked - {"removal", "claims", PROBE})


def object_name(tenant: str) -> str:
    name = tenant.replace("/", ".", 1)
    return name if len(name) <= _LONGEST_NAME else f"{name[:236].rstrip('.-')}-{digest(tenant)}"


def condition(status: TenantStatus, type_: str) -> StatusCondition | None:
    return next((each for each in status.get("conditions", []) if each["type"] == type_), None)


def is_true(status: TenantStatus, type_: str) -> bool:
    found = condition(status, type_)
    return found is not None and found["status"] == "True"


def is_counted(status: TenantStatus) -> bool:
    """False if its counts of claims are missing, or only as last seen."""
    return is_true(status, Type.CLAIMS_EXPLAINED)
