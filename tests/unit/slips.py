"""Runs the check for slips on an installation that is given as plain data."""

from syncer import settings as settings_file
from syncer.moments import parse_moment
from syncer.rules.kinds import KINDS, STORAGE_CLASS
from syncer.rules.objects import PUBLIC
from syncer.rules.offer import Observed
from syncer.rules.policy import Policies, Traits
from syncer.rules.slips import marks
from syncer.rules.slips.census import Census
from syncer.rules.slips.check import Check, in_order
from syncer.rules.slips.in_super import SuperView
from syncer.settings import Settings
from syncer.supercluster.platforms import PLATFORMS

NOW = parse_moment("2026-06-01")


def built(name, labels=None, annotations=None, fields=None):
    metadata = {"name": name, "uid": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"metadata": metadata, "provisioner": "csi.example.com", **(fields or {})}


def examine(settings=None, objects=None, tenants=None, traits=Traits()):  # noqa: B008
    """The view of super, each tenant's policy, and the slips. Raises ValidationError."""
    if isinstance(settings, bytes):
        parsed = settings_file.parse(settings, "settings", KINDS, PLATFORMS)
    else:
        parsed = Settings.model_validate(settings or {}, context={"kind": KINDS, "source": PLATFORMS})
    read, others = {kind: {} for kind in parsed.kinds}, {}
    for kind, named in (objects or {}).items():
        for name, parts in named.items():
            obj = built(name, **parts)
            if kind == "StorageClass" or (kind in read and obj["metadata"]["labels"].get(PUBLIC) == "true"):
                read[kind][name] = obj
            elif kept := marks.relevant_part(kind, obj):
                others.setdefault(kind, {})[name] = kept
    in_super, census, policies = SuperView(parsed, NOW, read, others), Census(parsed), Policies(parsed, NOW)
    for id_, tenant in (tenants or {}).items():
        labels = tenant.get("labels", {}), tenant.get("namespace", {})
        census.count(id_, policies.of(id_, traits, *labels), *labels, {})
        own = [built(name, fields={"provisioner": by}) for name, by in tenant.get("classes", {}).items()]
        census.count_classes(
            id_, {each["metadata"]["name"]: Observed.of(STORAGE_CLASS, each) for each in own}
        )
    return in_super, census.tenants, in_order(Check(in_super).slips(census, {}))


def slips(*args, **kwargs):
    return examine(*args, **kwargs)[2]
