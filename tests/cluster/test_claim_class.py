"""`class_of` against the real thing: kube-controller-manager binds a claim only to a volume of its class."""

import itertools

import pytest

from syncer.rules.claims.claim import BETA_CLASS, class_of
from syncer.sandbox import binaries
from syncer.sandbox.process import Process
from tests.cluster.helpers import apply, copy_of, guarding
from tests.cluster.stalls import STATEFUL_SETS, stateful_set
from tests.support.objects import CLAIMS, CLASSES, DEFAULT, claim, published, storage_class
from tests.support.waiting import eventually

VOLUMES = "/api/v1/persistentvolumes"


@pytest.fixture
def controllers(tmp_path):
    started = []

    def run(cluster, names):
        flags = [f"--kubeconfig={cluster.plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        flags += [f"--controllers={names}", "--pvclaimbinder-sync-period=1s", "--kube-api-qps=200"]
        flags.append(f"--flex-volume-plugin-dir={tmp_path}")
        started.append(
            Process([cluster.plane.programs / "kube-controller-manager", *flags], tmp_path / "kcm.log")
        )

    yield run
    for process in started:
        process.stop()


@pytest.mark.parametrize("version", ["1.24.3", binaries.KUBERNETES])
def test_a_claim_binds_to_the_class_that_class_of_finds(version, borrow, controllers):
    cluster = borrow("red") if version == binaries.KUBERNETES else borrow("older", version=version)
    cluster.create(CLASSES, storage_class("usual", annotations=DEFAULT))
    eventually(
        lambda: cluster.must("POST", f"{CLAIMS}?dryRun=All", claim("x"))["spec"].get("storageClassName")
    )
    expected = {}
    for number, (beta, field) in enumerate(itertools.product([None, "", "beta"], [None, "", "field"])):
        case = {"case": str(number)}
        for name in ("", "beta", "field", "usual"):
            spec = {
                "capacity": {"storage": "1Gi"},
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": name,
            }
            spec["hostPath"] = {"path": "/nowhere"}
            cluster.create(
                VOLUMES, {"metadata": {"name": f"pv-{number}-{name or 'none'}", "labels": case}, "spec": spec}
            )
        sent = claim(
            f"claim-{number}", {} if beta is None else {BETA_CLASS: beta}, selector={"matchLabels": case}
        )
        if field is not None:
            sent["spec"]["storageClassName"] = field
        cluster.create(CLAIMS, sent)
        expected[f"claim-{number}"] = "usual" if class_of(sent) is None else class_of(sent)
    controllers(cluster, "persistentvolume-binder")
    for name, class_name in expected.items():
        bound = copy_of(cluster, name, lambda found: found["spec"].get("volumeName"), CLAIMS)
        assert (
            cluster.get(VOLUMES, bound["spec"]["volumeName"])["spec"].get("storageClassName", "")
            == class_name
        )
        assert class_of(bound) == class_name


def test_deny_also_refuses_the_claims_of_a_statefulset(sup, tenant, start, controllers):
    sup.register(tenant)
    guarding(start(admission=True, policies=[{"claims": "deny"}]))
    result = apply(tenant, stateful_set("db", claim("data", storageClassName="gone")))
    tenant.adopt(STATEFUL_SETS, "db")
    assert (result.returncode, '"gone"' in result.stderr) == (0, True)
    controllers(tenant, "statefulset")
    assert "volumeClaimTemplates" in tenant.event("Rejected", "data-db-0")["message"]
    assert not tenant.items(CLAIMS)


def test_a_template_is_judged_at_apply_and_its_claims_point_back_to_it(sup, tenant, start, controllers):
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    sup.register(tenant)
    guarding(start(admission=True))
    fine = stateful_set("fine", claim("a", storageClassName="standard"), claim("b"))
    for quiet in (fine, stateful_set("stateless")):
        result = apply(tenant, quiet, "--dry-run=server")
        assert (result.returncode, result.stderr) == (0, "")

    result = apply(tenant, stateful_set("web", claim("logs"), claim("data", storageClassName="standrad")))
    tenant.adopt(STATEFUL_SETS, "web")
    [warning] = result.stderr.splitlines()
    assert warning.startswith('Warning: volumeClaimTemplates "data"')
    assert 'Did you mean "standard"?' in warning
    for name in ("logs-web-0", "data-web-0"):
        tenant.adopt(CLAIMS, name)
    tenant.adopt("/api/v1/namespaces/default/pods", "web-0")
    controllers(tenant, "statefulset")
    message = tenant.event("ClassNotOffered", "data-web-0")["message"]
    assert "volumeClaimTemplates" in message
    assert "create the claim again" not in message
