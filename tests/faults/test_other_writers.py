"""Beside a platform's own class sync, or kubectl. The test makes the writes that they were seen to make."""

import pytest
import yaml

from tests.cluster.helpers import copy_of, guarding, labels, uid
from tests.support.objects import CLASSES, published, storage_class
from tests.support.waiting import eventually

PRIORITIES = "/apis/scheduling.k8s.io/v1/priorityclasses"


@pytest.mark.parametrize(
    ("path", "manifest", "change"),
    [
        (CLASSES, storage_class("shared"), {"allowVolumeExpansion": True}),
        (
            PRIORITIES,
            {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": {"name": "shared"},
                "value": 7,
            },
            {"description": "changed"},
        ),
    ],
    ids=["StorageClass", "PriorityClass"],
)
def test_kubectl_replace_with_the_offered_manifest_leaves_a_copy(sup, tenant, start, path, manifest, change):
    sup.create(path, {**manifest, "metadata": published("shared")["metadata"]})
    tenant.adopt(path, "shared")
    sup.register(tenant)
    guarding(start(admission=True, kinds=["StorageClass", "PriorityClass"]))
    before = copy_of(tenant, "shared", path=path)

    def replace():
        result = tenant.kubectl("replace", "-f", "-", stdin=yaml.safe_dump(manifest))
        return "the object has been modified" not in result.stderr and result  # kubectl reads, then writes

    replaced = eventually(replace)
    assert replaced.returncode == 0, replaced.stderr
    eventually(lambda: labels(tenant.get(path, "shared")) == labels(before) or tenant.events("NameConflict"))
    assert not tenant.events("NameConflict")
    sup.patch(path, "shared", change)
    assert uid(copy_of(tenant, "shared", lambda found: change.items() <= found.items(), path)) == uid(before)
