import json

import pytest

from syncer.rules.classes.copies import publish
from syncer.rules.classes.tracking import is_tracking
from syncer.rules.kinds import STORAGE_CLASS
from tests.support.objects import published

TOOLS_KEYS = """
    kapp.k14s.io/app kapp.k14s.io/original kbld.k14s.io/images kubernetes.io/change-cause
    kubectl.kubernetes.io/last-applied-configuration applyset.kubernetes.io/part-of meta.helm.sh/release-name
    argocd.argoproj.io/tracking-id kustomize.toolkit.fluxcd.io/name objectset.rio.cattle.io/applied
    configmanagement.gke.io/managed configsync.gke.io/resource-id config.k8s.io/owning-inventory
    internal.kpt.dev/upstream-identifier config.kubernetes.io/origin pulumi.com/autonamed
    tanka.dev/environment werf.io/version project.werf.io/name moniker.spinnaker.io/application
    crossplane.io/composite apps.open-cluster-management.io/hosting-subscription karmada.io/managed
    resourcetemplate.karmada.io/managed-annotations resources.gardener.cloud/origin addon.kops.k8s.io/name
    k8s-addon projectsveltos.io/reference-kind generate.kyverno.io/policy-name velero.io/restore-name
    olm.owner.kind operators.coreos.com/etcd.default operatorframework.io/installed-alongside-0
    banzaicloud.com/last-applied skaffold.dev/run-id instance.timoni.sh/name kluctl.io/discriminator
    operator-sdk/primary-resource k0s.k0sproject.io/stack app.oam.dev/name clusterctl.cluster.x-k8s.io
"""
TENANTS_KEYS = """
    description kubernetes.io/description field.cattle.io/description app.kubernetes.io/name
    app.kubernetes.io/version api-approved.kubernetes.io snapshot.storage.kubernetes.io/is-default-class
    csi.storage.k8s.io/fstype storageclass.kubevirt.io/is-default-virt-class k3k.io/sync-enabled
    vcluster.loft.sh/controlled-by velero.io/csi-volumesnapshot-class k10.kasten.io/is-snapshot-class
    cluster.x-k8s.io/v1beta1 resize.topolvm.io/enabled example.com/helm.sh not-kluctl.io/team
"""


def test_a_copy_has_the_keys_that_mean_something_to_a_tenant_and_no_tools():
    keys = dict.fromkeys((TOOLS_KEYS + TENANTS_KEYS).split(), "x")
    copy = publish(STORAGE_CLASS, published("fast", keys, keys))
    for section in copy.metadata.values():
        assert section.keys() & keys.keys() == set(TENANTS_KEYS.split())
    assert [key for key in keys if is_tracking(key, "x")] == TOOLS_KEYS.split()


@pytest.mark.parametrize(
    ("value", "is_saved"),
    [
        (json.dumps(published("fast")), True),
        (f"\r\n{json.dumps(published('fast'), indent=2)}\n", True),
        ('{"kind": "ssd", "metadata": "replicated"}', False),
        ('{"metadata": {"tier": "gold"}}', False),
        ('Set "kind" and "metadata" in your claim', False),
        ('["kind", "metadata"]', False),
        ('{"metadata":' * 5000, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_saved_object_is_recognised_under_any_key(value, is_saved):
    assert is_tracking("deployer.example/previous", value) is is_saved
