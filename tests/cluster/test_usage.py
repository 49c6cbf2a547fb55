"""The shared catalogue and `syncer usage --users`, with the least credential that a tenant can give."""

import json

import yaml

from tests.cluster.stalls import STATEFUL_SETS, stateful_set
from tests.controllers.test_catalogue import BINDINGS, MAPS, NAME, PATHS, ROLES, present
from tests.deploy.access import service_account_config
from tests.deploy.chart import ROOT
from tests.support.objects import CLAIMS, CLASSES, DEFAULT, RBAC, claim, published
from tests.support.waiting import eventually


def apply_rbac(tenant, file):
    for item in yaml.safe_load_all((ROOT / "config" / file).read_text()):
        api = RBAC if "rbac" in item["apiVersion"] else "/api/v1"
        where = f"/namespaces/{item['metadata']['namespace']}" if "namespace" in item["metadata"] else ""
        tenant.create(f"{api}{where}/{item['kind'].lower()}s", item)


def register(sup, tenant):
    apply_rbac(tenant, "tenant-rbac.yaml")
    sup.register(service_account_config(tenant, "kube-system", "class-syncer"), "red")
    sup.create(CLASSES, published("standard", annotations={**DEFAULT, "class-syncer/aliases": "gp2"}))


def test_a_user_with_one_namespace_reads_the_catalogue_and_nothing_else(sup, tenant, start, syncer, tmp_path):
    register(sup, tenant)
    apply_rbac(tenant, "tenant-rbac-catalogue.yaml")
    for path in PATHS:
        tenant.adopt(path, NAME)
    tenant.create(MAPS, {"metadata": {"name": "another"}})
    own = f"{RBAC}/namespaces/default"
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    tenant.create(f"{own}/roles", {"metadata": {"name": "dev"}, "rules": rules})
    binding = {"roleRef": {"kind": "Role", "name": "dev"}, "subjects": [{"kind": "User", "name": "dev"}]}
    tenant.create(f"{own}/rolebindings", {"metadata": {"name": "dev"}, **binding})
    (kubeconfig := tmp_path / "dev").write_text(
        yaml.safe_dump(tenant.plane.config_for(tenant.plane.issue("dev")))
    )

    def get(namespace, *words):
        return tenant.kubectl(f"--kubeconfig={kubeconfig}", "-n", namespace, "get", "configmap", *words)

    def read():
        return get("kube-public", NAME, "-o", "jsonpath={.data.catalogue}").stdout

    daemon = start(shareCatalogue=True, contact="storage@example.com")
    eventually(lambda: "standard: default" in read() and "Contact: storage@example.com" in read())
    for words in (("kube-public",), ("kube-public", "another"), ("kube-system", "class-syncer")):
        assert "Forbidden" in get(*words).stderr

    tenant.patch(MAPS, NAME, {"data": {"catalogue": "nothing"}, "immutable": True})
    tenant.patch(ROLES, NAME, {"rules": rules})
    tenant.patch(BINDINGS, NAME, {"subjects": None})
    eventually(lambda: "standard: default" in read() and "Forbidden" in get("kube-public").stderr)
    assert daemon.stop() == 0
    assert syncer("uninstall", "--yes").returncode == 0
    assert present(tenant) == []


def test_the_verdict_follows_the_users(sup, tenant, start, syncer):
    register(sup, tenant)
    start()
    eventually(lambda: tenant.defaults() == ["standard"])
    tenant.create(STATEFUL_SETS, stateful_set("db", claim("data"), replicas=0))
    tenant.create(CLAIMS, claim("data-db-0", storageClassName="gp2"))
    result = syncer("usage", "standard", "--users", "-o", "json")
    users = [(each["name"], each["via"], each["owner"]) for each in json.loads(result.stdout)["users"]]
    assert (result.returncode, users) == (
        1,
        [("data-db-0", "storageClassName", "StatefulSet/db"), ("db", "default", "")],
    )
    tenant.purge(f"{STATEFUL_SETS}/db")
    tenant.purge(f"{CLAIMS}/data-db-0")
    result = syncer("usage", "standard", "--users")
    assert (result.returncode, ": safe." in result.stdout) == (0, True), result.stdout
