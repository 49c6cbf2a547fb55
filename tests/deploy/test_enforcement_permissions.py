"""The chart's permission for `claims: enforce`."""

import pytest
import yaml

from tests.cluster.helpers import uid
from tests.deploy.access import forbidden, service_account_config
from tests.deploy.chart import render
from tests.support.objects import NAMESPACE, RBAC, WEBHOOKS
from tests.support.waiting import eventually

NAME = "class-syncer-claims"


@pytest.mark.parametrize(
    ("policies", "values", "names"),
    [
        ([{"claims": "deny", "name": "enforce", "mode": "enforce"}], {}, []),
        ([{"claims": "enforce"}], {"webhook": {"enabled": False}}, []),
        ([{"paused": True}, {"claims": "Enforce"}], {}, [NAME]),
        ([{"claims": "enforce"}], {"shards": 2}, [NAME, f"{NAME}-1"]),
    ],
)
def test_it_is_granted_only_when_a_policy_asks_and_only_by_name(policies, values, names):
    roles = render("ClusterRole", settings={"policies": policies}, **values).values()
    rules = [rule for role in roles for rule in role["rules"]]
    granted = [rule["resourceNames"] for rule in rules if "admissionregistration.k8s.io" in rule["apiGroups"]]
    assert sorted(granted) == [[name] for name in names]


@pytest.mark.parametrize(
    ("source", "resources"),
    [("secret", []), ("vcluster", ["persistentvolumeclaims"]), ("k3k", ["persistentvolumeclaims", "pods"])],
)
def test_the_audit_may_read_only_what_its_platforms_need(source, resources):
    roles = render("ClusterRole", settings={"sources": [source], "policies": [{"claims": "enforce"}]})
    rules = roles.get(f"class-syncer-audit:{NAMESPACE}", {}).get("rules", [])
    assert [resource for rule in rules for resource in rule["resources"]] == resources


def test_it_is_enough_and_the_role_owns_the_configuration(sup, install, run_pod):
    install(settings={"policies": [{"claims": "enforce"}]})
    daemon = run_pod()
    eventually(lambda: daemon.logs(event="claims are enforced in super"))
    [owner] = sup.get(WEBHOOKS, NAME)["metadata"]["ownerReferences"]
    assert owner["uid"] == uid(sup.get(f"{RBAC}/clusterroles", f"{NAME}:{NAMESPACE}"))
    sup.patch(WEBHOOKS, NAME, {"webhooks": []})
    eventually(lambda: sup.get(WEBHOOKS, NAME).get("webhooks"))
    assert forbidden(sup) == set()


def test_the_charts_account_can_uninstall_it(sup, install, run_pod, syncer, tmp_path):
    install(settings={"policies": [{"claims": "enforce"}]})
    daemon = run_pod()
    eventually(lambda: daemon.logs(event="claims are enforced in super"))
    assert daemon.stop() == 0
    mounted = yaml.safe_load((tmp_path / "class-syncer/etc/class-syncer/settings.yaml").read_text())
    as_the_pod = service_account_config(sup, NAMESPACE, "class-syncer")
    result = syncer("uninstall", "--yes", kubeconfig=as_the_pod, **mounted)
    assert (result.returncode, sup.get(WEBHOOKS, NAME)) == (0, None), result.stderr
