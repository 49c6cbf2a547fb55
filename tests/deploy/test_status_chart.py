"""The chart's part of TenantStatus."""

from syncer.rules.status.crd import definition
from tests.deploy import status_crd
from tests.deploy.access import forbidden, service_account_config
from tests.deploy.chart import CHART, helm, render
from tests.support.objects import CRDS, NAMESPACE, SECRETS
from tests.support.releases import FORMAT_1, Commit
from tests.support.statuses import status_of, tenants_with_status
from tests.support.waiting import eventually

CRD = definition()


def test_the_charts_crd_is_the_models_and_can_be_left_out():
    assert status_crd.TEMPLATE.read_text() == status_crd.template_text(), "run `make manifests`"
    [rendered] = render("CustomResourceDefinition").values()
    assert (rendered["metadata"]["name"], rendered["spec"]) == (CRD["metadata"]["name"], CRD["spec"])
    assert render("CustomResourceDefinition", tenantStatus={"installCRD": False}) == {}


def test_an_upgrade_turns_the_status_on_and_a_second_release_shares_the_crd(sup, run_pod, syncer, tmp_path):
    older = Commit(FORMAT_1, tmp_path).root / CHART
    helm("install", "class-syncer", str(older), f"--namespace={NAMESPACE}", cluster=sup)
    assert not sup.get(CRDS, CRD["metadata"]["name"])
    for _ in range(2):  # the second finds the CRD there, and must keep it
        helm(
            "upgrade",
            "class-syncer",
            CHART,
            f"--namespace={NAMESPACE}",
            "--reset-then-reuse-values",
            cluster=sup,
        )
    second = ("second", f"--namespace={sup.namespace('second')}")
    helm("install", *second, CHART, cluster=sup)
    helm("uninstall", *second, cluster=sup)

    broken = sup.register("not a kubeconfig", "broken")
    run_pod()
    cause = status_of(sup, broken)["conditions"]
    sup.register("clusters: []", "broken")
    status_of(sup, broken, lambda status: status["conditions"] != cause)
    sup.delete(SECRETS, "broken")
    eventually(lambda: not tenants_with_status(sup))
    as_the_pod = service_account_config(sup, NAMESPACE, "class-syncer")
    assert [syncer(command, kubeconfig=as_the_pod).returncode for command in ("status", "usage")] == [0, 0]
    assert forbidden(sup) == set()
