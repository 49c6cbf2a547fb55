"""The daemon's rule for what fits in a quota is the apiserver's."""

import itertools
import re

from syncer.rules import quantities
from syncer.rules.claims import quotas
from tests.cluster.stalls import of_class, of_size, quota
from tests.support.objects import NAMESPACES, claim, published
from tests.support.waiting import eventually
from tests.unit.builders import offer_of


def scope(operator, *values):
    return {
        "matchExpressions": [{"scopeName": "VolumeAttributesClass", "operator": operator, "values": values}]
    }


def test_the_rule_agrees_with_the_apiserver(sup):
    hard = {
        "requests.storage": "10Gi",
        of_class("fast"): "2G",
        of_class("few", "persistentvolumeclaims"): "1",
    }
    used = {"requests.storage": "6Gi", of_class("few", "persistentvolumeclaims"): "1"}
    made = [
        quota(sup, "limited", "storage", hard, used),
        quota(sup, "limited", "count", {"count/persistentvolumeclaims": "5", "pods": "0"}),
        quota(sup, "limited", "scoped", {"count/persistentvolumeclaims": "0"}, scopes=["NotTerminating"]),
        quota(sup, "limited", "gold", {"requests.storage": "2G"}, scopeSelector=scope("In", "gold")),
        quota(sup, "limited", "other", {"requests.storage": "3Gi"}, scopeSelector=scope("NotIn", "tin")),
        quota(sup, "limited", "all", {"requests.storage": "2Gi"}, scopeSelector=scope("Exists")),
    ]
    items = [
        {"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}, "max": {"storage": "1Ti"}},
        {"type": "Container", "max": {"memory": "1Mi"}},
    ]
    body = {"metadata": {"name": "sizes"}, "spec": {"limits": items}}
    sizes = quotas.size_range_of(sup.create(f"{NAMESPACES}/limited/limitranges", body))
    limits = [limit for each in made for limit in quotas.limits_of(each)]
    offer, path = offer_of(*map(published, ("fast", "few", "any"))), f"{NAMESPACES}/limited"

    def is_refused(name, size, attributes=None):
        body = claim("data", storageClassName=name, volumeAttributesClassName=attributes, **of_size(size))
        status, answer = sup.call("POST", f"{path}/persistentvolumeclaims?dryRun=All", body)
        assert status == 201 or re.search("exceeded quota|minimum storage", answer["message"]), answer
        return status != 201

    eventually(lambda: is_refused("any", "1Ti"))
    eventually(lambda: is_refused("any", "1G") and is_refused("any", "3Gi", "tin"))
    for name, size, attributes in itertools.product(
        ("fast", "few", "any", None),
        ("1G", "1Gi", "2G", "2Gi", "3Gi", "4Gi", "4097Mi"),
        (None, "gold", "tin"),
    ):
        request = quotas.Request(name, 1, quantities.parse(size), attributes or "")
        fits = sizes.allows(request.bytes) and not quotas.shortfall(limits, offer, [request])
        assert fits != is_refused(name, size, attributes), (name, size, attributes)
