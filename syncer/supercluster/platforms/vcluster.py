"""vcluster, of loft-sh."""

import functools
import hashlib
import re
from collections.abc import Iterator

import structlog
from yarl import URL

from syncer.kube.client import Json
from syncer.kube.listing import Collection, key_of
from syncer.rules import objects
from syncer.rules.claims.quotas import ClaimNamespaces
from syncer.rules.policy import PassesOn, Traits
from syncer.supercluster.platforms import vcluster_config
from syncer.supercluster.platforms.base import ClaimOrigin, Platform, Registration, trimmed
from syncer.supercluster.platforms.kubeconfigs import kubeconfig_in, secret_with
from syncer.supercluster.platforms.vcluster_config import BadConfig, Config

_KEY, _CONFIG_KEY = "config", "config.yaml"
_NAME = "vcluster-name"
_OWNER = "vcluster.loft.sh/managed-by"
_LABELLED = {"labelSelector": "app=vcluster"}
_ADVICE = (
    "In its vcluster.yaml, set sync.fromHost.storageClasses.enabled to false, "
    f"or give that sync a selector that takes only offered classes, such as {objects.PUBLIC}=true."
)
_DEFAULTS = Config()  # for a vcluster that has no Secret of settings
_CLASS_PREFIX, _LONGEST_NAME = "vcluster-", 63
_SHORTENED = re.compile(rf"{_CLASS_PREFIX}.{{42,43}}-[0-9a-f]{{10}}")
log = structlog.get_logger()


def correct_server(service: str, url: URL) -> URL:
    """Point at `service`, <name>.<namespace>: the only host that is both routable and in its certificate."""
    if url.host in ("localhost", "127.0.0.1") and url.port == 8443:
        return URL(f"https://{service}:443")
    return url.with_host(service) if f"{url.host}.".startswith(f"{service}.svc.") else url


def class_in_super(namespace: str, vcluster: str, name: str) -> str:
    """What vcluster calls a tenant's class in super, when it syncs classes or volumes there."""
    full = f"{_CLASS_PREFIX}{name}-x-{namespace}-x-{vcluster}"
    if len(full) <= _LONGEST_NAME:
        return full
    return f"{full[:52]}-{hashlib.sha256(full.encode()).hexdigest()[:10]}".replace(".-", "-")


def is_own_class(namespace: str, vcluster: str, config: Config, name: str) -> bool:
    if not name.startswith(_CLASS_PREFIX) or len(name) > _LONGEST_NAME:
        return False
    # A shortened name hides which vcluster it belongs to. With class sync that is harmless, since vcluster
    # renames the class of every claim, so the tenant cannot have chosen this name.
    if "StorageClass" in config.to_host and _SHORTENED.fullmatch(name):
        return True
    rest = name.removeprefix(_CLASS_PREFIX)
    return any(class_in_super(namespace, vcluster, rest[:end]) == name for end in range(1, len(rest)))


@functools.lru_cache(maxsize=128)
def _traits(config: Config | None) -> Traits:
    if config is None:
        return Traits(is_known=False, class_sync_advice=_ADVICE)
    return Traits(
        own_nodes=config.private_nodes,
        copy_labels=(("vcluster.loft.sh/controlled-by", "class-syncer"),),
        synced_to_super=config.to_host,
        passes_on=PassesOn(
            class_name="StorageClass" not in config.to_host,
            retry=True,
            snapshots=config.syncs_snapshots,
            populators=False,
        ),
        copies_private_classes=config.classes_from_host,
        own_volumes_work=config.syncs_volumes,
        syncs_only_selected_classes=config.selects_classes,
        deletes_classes=config.classes_from_host,  # that sync deletes any class whose name super lacks
        class_sync_advice=_ADVICE,
    )


def _why_out_of_reach(config: Config | None, namespace: str) -> str | None:
    """Why `claims: enforce` cannot hold it. Its targetNamespace is not trusted: it could be another's."""
    if config is None:
        return "its vcluster's settings cannot be read, and may put its claims out of reach"
    if setting := config.claims_elsewhere(namespace):
        return f"with vcluster's {setting}, its claims in super cannot be told from others'"
    if setting := config.own_storage:
        return f"with vcluster's {setting}, it defines its own storage in super, on any driver"
    return None


def _register(secret: Json, config: Config | None, asleep: bool) -> Registration:
    """`config` is None if the vcluster's settings cannot be read."""
    name, namespace = objects.labels(secret)[_NAME], secret["metadata"]["namespace"]
    assumed = config or _DEFAULTS
    claims_are_here = (
        config is not None and not config.private_nodes and not config.claims_elsewhere(namespace)
    )
    return Registration.of(
        secret,
        "v1",
        "Secret",
        kubeconfig_in(secret, _KEY),
        id=f"{namespace}/{name}",
        traits=_traits(config),
        asleep=asleep,
        claim_scope=None if assumed.private_nodes else f"vcluster {namespace}/{name}",
        claim_namespaces=ClaimNamespaces(namespace) if claims_are_here else None,
        why_out_of_reach=_why_out_of_reach(config, namespace),
        is_own_class=functools.partial(is_own_class, namespace, name, assumed),
        correct_server=functools.partial(correct_server, f"{name}.{namespace}"),
    )


def _is_admin_secret(secret: Json) -> bool:
    labels = objects.labels(secret)
    return _NAME in labels and secret["metadata"]["name"] == f"vc-{labels[_NAME]}"


def _is_config_secret(secret: Json) -> bool:
    labels = objects.labels(secret)
    is_named = "release" in labels and secret["metadata"]["name"] == f"vc-config-{labels['release']}"
    return is_named and not _is_admin_secret(secret)


def _is_of_interest(secret: Json) -> bool:
    """Leaves out vcluster's Secret of certificates, which has the same labels and no kubeconfig."""
    return _is_admin_secret(secret) or _is_config_secret(secret) or _KEY in (secret.get("data") or {})


def _read_config(secret: Json) -> Json:
    text = secret_with(_CONFIG_KEY)(secret)["data"].get(_CONFIG_KEY)
    if text is None:
        return trimmed(secret, config=None, problem=f"it has no key {_CONFIG_KEY}")
    try:
        return trimmed(secret, config=vcluster_config.parse(text), problem=None)
    except BadConfig as error:
        return trimmed(secret, config=None, problem=f"{_CONFIG_KEY}: {error}")


def _if_asleep(workload: Json) -> Json | None:
    marks = objects.annotations(workload)
    asleep = (
        marks.get("loft.sh/paused") == "true"
        or "sleepmode.loft.sh/sleeping-since" in marks
        or objects.dig(workload, "spec.replicas") == 0
    )
    return trimmed(workload) if asleep else None


class VCluster(Platform):
    name = "vcluster"
    kind = "Secret"
    clusters = Collection("secrets", ("/api/v1/secrets",), {"labelSelector": f"app=vcluster,{_NAME}"})
    has_counterparts = True
    mark = ("labels", _OWNER)

    def start(self) -> None:
        # One watch for kubeconfigs and settings, so that no vcluster is found before its settings.
        secrets = Collection("vcluster secrets", ("/api/v1/secrets",), _LABELLED)
        self._secrets = self.watch(secrets, self._project, kind="Secret", only=_is_of_interest)
        self._sleepers = [
            self.watch(Collection(plural, (f"/apis/apps/v1/{plural}",), _LABELLED), _if_asleep, optional=True)
            for plural in ("statefulsets", "deployments")
        ]

    def _project(self, secret: Json) -> Json | None:
        if _is_admin_secret(secret):
            return secret_with(_KEY)(secret)
        if not _is_config_secret(secret):
            self.pass_over("Secret", secret, f"only vc-<name> with the label {_NAME}=<name> is a tenant")
            return None
        kept, before = _read_config(secret), self._secrets.items.get(key_of(secret), {})
        if kept["problem"] and kept["problem"] != before.get("problem"):
            what = "cannot read a vcluster's settings; nothing is removed in it meanwhile"
            log.warning(what, secret=key_of(secret), error=kept["problem"])
        return kept

    def find(self) -> Iterator[Registration]:
        secrets = self._secrets.items
        for secret in secrets.values():
            namespace, labels = secret["metadata"]["namespace"], objects.labels(secret)
            if _is_admin_secret(secret):
                name = labels[_NAME]
                settings = secrets.get(f"{namespace}/vc-config-{name}", {})
                asleep = any(f"{namespace}/{name}" in sleepers.items for sleepers in self._sleepers)
                yield self.cached(_register, secret, settings.get("config", _DEFAULTS), asleep)
            elif f"{namespace}/vc-{labels['release']}" not in secrets:
                why = "its vcluster has no labelled Secret vc-<name>: it is starting, or is older than 0.24"
                self.pass_over("Secret", secret, why)

    @staticmethod
    def origin_of(claim: Json) -> ClaimOrigin | None:
        marks, owner = objects.annotations(claim), objects.labels(claim).get(_OWNER)
        namespace, name, uid = (
            marks.get(f"vcluster.loft.sh/object-{key}", "") for key in ("namespace", "name", "uid")
        )
        claim_scope = f"vcluster {claim['metadata']['namespace']}/{owner}"
        return ClaimOrigin.of(claim_scope, namespace, name, uid) if owner else None
