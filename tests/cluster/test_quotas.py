"""The daemon's rule for what fits in a quota is the apiserver's."""

import itertools

from syncer.rules import quantities
from syncer.rules.claims import quotas
from tests.cluster.stalls import of_class, of_size, quota
from tests.support.objects import NAMESPACES, claim, published
from tests.support.waiting import eventually
from tests.unit.builders import offer_of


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
    ]
    limits = [limit for each in made for limit in quotas.limits_of(each)]
    offer, path = offer_of(*map(published, ("fast", "few", "any"))), f"{NAMESPACES}/limited"

    def is_refused(name, size):
        body = claim("data", storageClassName=name, **of_size(size))
        status, answer = sup.call("POST", f"{path}/persistentvolumeclaims?dryRun=All", body)
        assert status == 201 or "exceeded quota" in answer["message"], answer
        return status != 201

    eventually(lambda: is_refused("any", "1Ti"))
    for name, size in itertools.product(("fast", "few", "any", None), ("2G", "2Gi", "4Gi", "4097Mi")):
        found = quotas.shortfall(limits, offer, [quotas.Request(name, 1, quantities.parse(size))])
        assert bool(found) == is_refused(name, size), (name, size)
