"""One installation, from the release before to its removal."""

import time

import pytest

from syncer import __version__
from tests.cluster import enforcement, platforms
from tests.cluster.helpers import annotations, labels, uid
from tests.deploy.chart import CHART
from tests.e2e.clusters import config_on_node
from tests.e2e.images import REPOSITORY
from tests.e2e.installation import NAME, PATIENCE
from tests.e2e.stream import stream
from tests.support.daemon import run_command
from tests.support.objects import (
    CLASSES,
    CONFIG_MAPS,
    CRDS,
    NAMESPACE,
    NAMESPACES,
    RBAC,
    WEBHOOKS,
    local_storage,
    published,
    storage_class,
)
from tests.support.releases import PREVIOUS
from tests.support.statuses import GROUP
from tests.support.waiting import eventually

IMAGE, OLD_IMAGE = (f"{REPOSITORY}:{tag}" for tag in (__version__, PREVIOUS))


def step(text):
    print(time.strftime("%X"), text, flush=True)


def publish(sup, tenant, name):
    sup.create(CLASSES, published(name))
    return eventually(lambda: tenant.get(CLASSES, name), PATIENCE)


def refuses_a_class(tenant):
    status, answer = tenant.call("POST", f"{CLASSES}?dryRun=All", local_storage())
    assert status == 201 or (status == 403 and "class-syncer" in answer["message"]), answer
    return status == 403


def refuses_a_claim(sup):
    return enforcement.is_refused(sup, "vcluster", "red", "private")


def install_the_release_before(sup, tenant, installation, earlier):
    sup.namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": "restricted"})
    sup.create(CLASSES, storage_class("private"))
    platforms.vcluster(sup, "red", config_on_node(tenant))
    # One replica: each start costs a minute of emulation, and no second pod hides a gap in a restart.
    values = {"replicas": 1, "image": {"repository": REPOSITORY, "tag": PREVIOUS}}
    installation.helm("install", earlier / CHART, **values, settings={"sources": ["vcluster"]})
    installation.name_the_service()


def upgrade_roll_back_and_upgrade(sup, tenant, installation):
    upgrade = ("upgrade", CHART, "--reset-then-reuse-values", f"--set-string=image.tag={__version__}")
    pod, copies = installation.only_pod(OLD_IMAGE), [publish(sup, tenant, "standard")]
    stages = ((upgrade, IMAGE, "fast"), (["rollback"], OLD_IMAGE, "slow"), (upgrade, IMAGE, "local"))
    for command, image, name in stages:
        installation.helm(*command)
        pod = installation.only_pod(image, replacing=pod)
        copies.append(publish(sup, tenant, name))
    assert set(map(uid, tenant.items(CLASSES))) == set(map(uid, copies))


def enforce(sup, tenant, installation):
    pod = installation.only_pod(IMAGE)
    assert not refuses_a_class(tenant) and not refuses_a_claim(sup)
    settings = {"mode": "enforce", "policies": [{"claims": "enforce"}]}
    installation.helm("upgrade", CHART, "--reset-then-reuse-values", settings=settings)
    eventually(lambda: refuses_a_class(tenant) and refuses_a_claim(sup), PATIENCE)
    assert installation.only_pod(IMAGE) == pod


def restart(sup, tenant, installation):
    pod = installation.only_pod(IMAGE)
    with stream(tenant, refuses_a_class) as classes, stream(sup, refuses_a_claim) as claims:
        installation.kubectl("rollout", "restart", f"deployment/{NAME}")
        installation.only_pod(IMAGE, replacing=pod)
        publish(sup, tenant, "archive")
    for answers in (classes, claims):
        step(f"{len(answers)} requests; the slowest took {max(each.seconds for each in answers):.1f} s")
    assert [each for each in classes if not each.refused] == []
    assert [each for each in claims if not each.refused] == []
    assert "Traceback" not in installation.logs()


def remove(sup, tenant, installation, folder):
    settings = folder / "settings.yaml"
    settings.write_text(installation.kubectl("get", "configmap", f"{NAME}-settings", "--output=yaml"))
    # As in the manual, nothing waits for the pod. It loses its permissions before it can release its Leases.
    installation.helm("uninstall")
    assert tenant.items(WEBHOOKS)
    flags = (f"--kubeconfig={sup.plane.kubeconfig}", f"--config={settings}", "--purge", "--yes")
    done = run_command(folder, "uninstall", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    sup.delete(NAMESPACES, NAMESPACE)
    eventually(lambda: not sup.get(NAMESPACES, NAMESPACE), PATIENCE)

    for cluster in (sup, tenant):
        for path in (WEBHOOKS, CONFIG_MAPS, f"{RBAC}/clusterroles", f"{RBAC}/clusterrolebindings"):
            assert [each for each in cluster.items(path) if NAME in each["metadata"]["name"]] == []
    copies = tenant.classes()
    assert copies.keys() == {"standard", "fast", "slow", "local", "archive"}
    assert [key for each in copies.values() for key in labels(each) | annotations(each) if NAME in key] == []
    assert sup.get(CRDS, f"tenantstatuses.{GROUP}"), "the CRD outlives an uninstall"


@pytest.mark.e2e
def test_install_upgrade_enforce_restart_and_remove(on_a_node, earlier, tmp_path):
    step("Install the release before")
    install_the_release_before(*on_a_node, earlier)
    step("Upgrade, roll back and upgrade again, with a class published at each stage")
    upgrade_roll_back_and_upgrade(*on_a_node)
    step("Change the settings, and see refusals through the Service")
    enforce(*on_a_node)
    step("Restart under a stream of requests")
    restart(*on_a_node)
    step("Remove everything")
    remove(*on_a_node, tmp_path)
