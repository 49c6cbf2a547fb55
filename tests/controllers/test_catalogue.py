"""With `shareCatalogue`, every user of a tenant can read which classes there are."""

import time

import pytest
import yaml

from tests.cluster import platforms
from tests.cluster.stalls import quota
from tests.support.objects import CLASSES, CONFIG_MAPS, DEFAULT, NAMESPACES, RBAC, published
from tests.support.waiting import consistently, eventually

NAME = "class-syncer-catalogue"
MAPS, ROLES, BINDINGS = PATHS = (
    f"{NAMESPACES}/kube-public/configmaps",
    f"{RBAC}/namespaces/kube-public/roles",
    f"{RBAC}/namespaces/kube-public/rolebindings",
)


def shared(tenant):
    return (tenant.get(MAPS, NAME) or {}).get("data", {}).get("catalogue", "")


def present(tenant):
    return [path for path in PATHS if tenant.get(path, NAME)]


def content(tenant):
    fields = ("data", "rules", "roleRef", "subjects")
    return [[(tenant.get(path, NAME) or {}).get(field) for field in fields] for path in PATHS]


def in_kube_public(tenant):
    return [each for each in tenant.requests() if each["objectRef"]["namespace"] == "kube-public"]


@pytest.fixture(autouse=True)
def standard(sup, tenant):
    marks = {**DEFAULT, "kubernetes.io/description": "For most things."}
    sup.create(CLASSES, published("standard", annotations=marks, allowVolumeExpansion=True))
    tenant.namespace("kube-public")


@pytest.fixture
def sharing(sup, tenant, start):
    sup.register(tenant)
    daemon = start(shareCatalogue=True).wait_for("synced")
    eventually(lambda: len(present(tenant)) == 3 and "default" in shared(tenant))
    return daemon


def test_it_follows_the_classes_and_the_quota_and_then_gets_no_write(sup, tenant, start):
    platforms.vcluster(sup, "red", tenant.config())
    platforms.vcluster_config(sup, "red", {})
    quota(sup, platforms.HOME, "storage", {"requests.storage": "10Gi"}, {"requests.storage": "3Gi"})
    settings = {"sources": ["vcluster"], "shareCatalogue": True, "contact": "storage@example.com"}
    daemon = start(**settings)
    expected = "Catalogue:\n  standard: default; expandable; quota left: 7Gi. For most things.\n"
    eventually(lambda: shared(tenant) == expected + "Contact: storage@example.com\n")
    sup.create(CLASSES, published("fast"))
    eventually(lambda: "fast: fixed size" in shared(tenant), 4)

    time.sleep(10)
    written = tenant.writes()
    daemon.stop()
    start(**settings)
    time.sleep(120)
    assert tenant.writes() == written


def test_it_names_no_namespace(sup, tenant, start):
    platforms.virtualcluster(sup, "red", tenant.config())
    quota(sup, "root-red-payroll", "storage", {"requests.storage": "10Gi"})
    start(sources=["virtualcluster"], shareCatalogue=True)
    eventually(lambda: "payroll" in tenant.summary() and "Quotas are by namespace" in shared(tenant))
    assert "payroll" not in shared(tenant)
    assert "10Gi" not in shared(tenant)


def test_nothing_is_called_expandable_where_no_resize_is_passed_on(sup, tenant, start):
    platforms.k3k(sup, "red", tenant.config())
    start(sources=["k3k"], shareCatalogue=True)
    eventually(lambda: all("passes no resize on" in text for text in (shared(tenant), tenant.summary())))
    assert "expandable" not in shared(tenant) + tenant.summary()


def test_a_tenant_that_does_not_use_it_gets_no_request_for_it(sup, tenant, start, syncer):
    sup.register(tenant)
    daemon = start().wait_for("synced")
    time.sleep(60)
    daemon.stop()
    assert syncer("uninstall", "--yes").returncode == 0
    assert in_kube_public(tenant) == []


@pytest.mark.parametrize(
    ("path", "change"),
    [
        (MAPS, {"data": {"catalogue": "nothing"}}),
        (MAPS, {"data": {"catalogue": "nothing"}, "immutable": True}),
        (ROLES, {"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}),
        (BINDINGS, {"subjects": None}),
        (BINDINGS, {"roleRef": {"name": "another"}}),
        *((path, None) for path in PATHS),
    ],
)
def test_it_is_restored(tenant, sharing, path, change):
    before = content(tenant)
    tenant.patch(path, NAME, change) if change else tenant.delete(path, NAME)
    assert content(tenant) != before
    eventually(lambda: content(tenant) == before)


def test_it_does_not_fight(tenant, sharing):
    for _ in range(150):
        tenant.call("DELETE", f"{MAPS}/{NAME}")
        time.sleep(2)
    assert tenant.event("Contested", NAME)
    assert sum(each["verb"] == "create" for each in in_kube_public(tenant)) < 20


@pytest.mark.parametrize("path", PATHS)
def test_anothers_object_of_that_name_is_not_touched_shown_or_bound(tenant, sharing, syncer, path):
    tenant.delete(path, NAME)
    theirs = tenant.create(path, {"metadata": {"name": NAME}})
    eventually(lambda: present(tenant) == [path])
    time.sleep(60)
    assert sharing.text().count("is not ours") == 1
    sharing.stop()
    assert syncer("uninstall", "--yes", "--purge").returncode == 0
    assert tenant.get(path, NAME) == theirs


def test_it_goes_and_comes_with_the_setting(tenant, sharing):
    file = sharing.folder / "settings.yaml"
    settings = yaml.safe_load(file.read_text())
    file.write_text(yaml.safe_dump(settings | {"shareCatalogue": False}))
    eventually(lambda: present(tenant) == [])
    time.sleep(10)
    requests = len(in_kube_public(tenant))
    consistently(lambda: len(in_kube_public(tenant)) == requests, 30)
    assert not tenant.get(CONFIG_MAPS, "class-syncer")["metadata"].get("annotations")
    file.write_text(yaml.safe_dump(settings))
    eventually(lambda: len(present(tenant)) == 3)


def test_it_goes_if_the_setting_went_while_the_daemon_was_down(tenant, sharing, start):
    tenant.delete(CONFIG_MAPS, "class-syncer")
    eventually(tenant.summary)
    sharing.kill()
    start()
    eventually(lambda: present(tenant) == [])


@pytest.mark.parametrize("flags", [[], ["--purge"]])
def test_uninstall_removes_it(tenant, sharing, syncer, flags):
    sharing.stop()
    result = syncer("uninstall", "--yes", *flags)
    assert (result.returncode, "shared catalogue removed" in result.stdout) == (0, True)
    assert present(tenant) == []


def test_without_the_permission_it_is_off_and_says_so_once(sup, tenant, start, syncer):
    without_rbac = [(["", "storage.k8s.io", "admissionregistration.k8s.io"], ["*"], ["*"])]
    sup.register(tenant.grant("daemon", without_rbac), "red")
    daemon = start(shareCatalogue=True).wait_for("synced")
    time.sleep(200)
    assert daemon.text().count("shareCatalogue is off") == 1
    assert present(tenant) == []
    daemon.stop()
    assert syncer("uninstall", "--yes", shareCatalogue=True).returncode == 0

    start(shareCatalogue=True).wait_for("synced")
    time.sleep(10)
    tenant.grant("daemon", [(["*"], ["*"], ["*"])])
    eventually(lambda: len(present(tenant)) == 3, 70)
