"""The kinds that can be published. Each is data for `plan.decide`, which serves them all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from syncer.rules import crds
from syncer.rules.objects import Json, annotations, dig, digest, reference

_NOT_SPEC = frozenset({"apiVersion", "kind", "metadata", "status"})


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    group: str
    plural: str
    # Dotted paths. They go into fingerprints, which are stored: changing a row needs a migration.
    immutable: tuple[str, ...] = ()
    versions: tuple[str, ...] = ("v1",)
    # What a top-level field means when it is absent. Deeper defaults differ between Kubernetes
    # versions, so the tenant's own apiserver is asked, with a dry run.
    implied: Mapping[str, object] = field(default_factory=dict)
    default_annotations: tuple[str, ...] = ()
    default_field: str | None = None
    default_per: str | None = None  # there is one default for each value of this field
    # Claims name it. So it has aliases, the webhook and Events on claims, and a policy's `defaultClass`,
    # `mode` and `keep` apply to it. Objects of other kinds that a tenant makes are left alone.
    is_storage_class: bool = False
    same_in_every_version: bool = False  # no apiserver adds or drops a field, so no dry run is needed
    copied_by_go_syncer: bool = False  # by VirtualCluster's syncer, whose copies we adopt
    deletable: bool = True  # if not, a copy is never withdrawn or replaced
    reserved_prefix: str | None = None  # of the names that Kubernetes keeps for itself
    why_unpublishable: Callable[[Json], str | None] = lambda _: None
    why_upgrade_is_risky: Callable[[Json, Json], str | None] = lambda *_: None  # how it could lose data

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(f"/apis/{self.group}/{version}/{self.plural}" for version in self.versions)

    def reference(self, name: str, uid: str = "") -> Json:
        return reference(f"{self.group}/{self.versions[0]}", self.name, name, uid)

    def spec(self, obj: Json) -> Json:
        """All top-level fields but apiVersion, kind, metadata, status and the default flag."""
        return {
            key: value for key, value in obj.items() if key not in _NOT_SPEC and key != self.default_field
        }

    def fingerprint(self, obj: Json) -> str:
        fields = {path: dig(obj, path) or self.implied.get(path) for path in self.immutable}
        return digest([self.name, obj["metadata"]["name"], fields], 32)

    def is_default(self, obj: Json) -> bool:
        if self.default_field:
            return obj.get(self.default_field) is True
        return "true" in map(annotations(obj).get, self.default_annotations)

    def default_scope(self, obj: Json) -> str:
        return str(obj.get(self.default_per)) if self.default_per else ""

    def is_reserved(self, name: str) -> bool:
        return self.reserved_prefix is not None and name.startswith(self.reserved_prefix)


STORAGE_CLASS = Kind(
    "StorageClass",
    "storage.k8s.io",
    "storageclasses",
    immutable=("provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"),
    implied={"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate", "allowVolumeExpansion": False},
    default_annotations=(
        "storageclass.kubernetes.io/is-default-class",
        "storageclass.beta.kubernetes.io/is-default-class",
    ),
    is_storage_class=True,
    same_in_every_version=True,
)


_ROWS = (
    STORAGE_CLASS,
    Kind(
        "VolumeSnapshotClass",
        "snapshot.storage.k8s.io",
        "volumesnapshotclasses",
        versions=("v1", "v1beta1"),
        default_annotations=("snapshot.storage.kubernetes.io/is-default-class",),
        default_per="driver",
    ),
    Kind(
        "VolumeAttributesClass",
        "storage.k8s.io",
        "volumeattributesclasses",
        immutable=("driverName", "parameters"),
        versions=("v1", "v1beta1", "v1alpha1"),
    ),
    # Older servers hold more of its fields immutable. They say so with a 422, which leads to a replacement.
    Kind(
        "CSIDriver",
        "storage.k8s.io",
        "csidrivers",
        immutable=("spec.attachRequired", "spec.volumeLifecycleModes"),
    ),
    Kind(
        "PriorityClass",
        "scheduling.k8s.io",
        "priorityclasses",
        immutable=("value", "preemptionPolicy"),
        implied={"preemptionPolicy": "PreemptLowerPriority"},
        default_field="globalDefault",
        reserved_prefix="system-",
        copied_by_go_syncer=True,
    ),
    Kind(
        "IngressClass",
        "networking.k8s.io",
        "ingressclasses",
        immutable=("spec.controller",),
        default_annotations=("ingressclass.kubernetes.io/is-default-class",),
    ),
    Kind("RuntimeClass", "node.k8s.io", "runtimeclasses", immutable=("handler",)),
    Kind(
        "CustomResourceDefinition",
        "apiextensions.k8s.io",
        "customresourcedefinitions",
        immutable=("spec.scope", "spec.names.kind"),
        copied_by_go_syncer=True,
        deletable=False,
        why_unpublishable=crds.why_unpublishable,
        why_upgrade_is_risky=crds.data_at_risk,
    ),
)
KINDS = {kind.name: kind for kind in _ROWS}
