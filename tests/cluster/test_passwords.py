"""A likely password stays in super, whether it is in a published object or in what super says of a claim."""

import json

from tests.cluster import platforms
from tests.cluster.helpers import annotate, come_to_rest, copy_of, has_classes
from tests.cluster.stalls import bind, fail, marks, reflect, resize
from tests.support.objects import CLAIMS, CLASSES, CRDS, NAMESPACES, PUBLIC, claim, crd, published
from tests.support.statuses import STATUSES, install_crd
from tests.support.waiting import eventually

PRIORITIES = "/apis/scheduling.k8s.io/v1/priorityclasses"
INGRESSES = "/apis/networking.k8s.io/v1/ingressclasses"
KINDS = ["StorageClass", "PriorityClass", "IngressClass", "CustomResourceDefinition"]
ALLOW = "class-syncer/allow-secrets"


def all_that_was_said(daemon, sup, tenant):
    come_to_rest(sup, tenant)
    statuses = sup.items(STATUSES)
    assert statuses
    ours = [each for each in sup.events() if each["reason"] != "ProvisioningFailed"]
    said = [ours, statuses, tenant.events(), tenant.summary(), tenant.log()]
    return json.dumps(said) + daemon.text()


def test_an_object_with_a_password_is_held_until_it_is_allowed(sup, tenant, start, syncer):
    install_crd(sup)
    aliases = {"class-syncer/aliases": "twin"}
    sup.create(CLASSES, published("leaky", annotations=aliases, parameters={"password": "hunter2"}))
    sup.create(CLASSES, published("tidy", parameters={"csi.storage.k8s.io/provisioner-secret-name": "smb"}))
    urgent = {"metadata": {"name": "urgent", "labels": PUBLIC}, "value": 1}
    sup.create(PRIORITIES, {**urgent, "description": "See https://ops:hunter2@wiki.example.com"})
    edge = {"name": "edge", "labels": PUBLIC, "annotations": {"example.com/login": '{"token": "hunter2"}'}}
    sup.create(INGRESSES, {"metadata": edge, "spec": {"controller": "example.com/edge"}})
    schema = {"type": "object", "properties": {"password": {"type": "string", "default": "hunter2"}}}
    sup.create(CRDS, crd("example.com", "Login", "logins", schema=schema, labels=PUBLIC))
    sup.register(tenant)
    daemon = start("--log-level=debug", kinds=KINDS).wait_for("synced")

    held = {
        "leaky": "parameters.password",
        "urgent": "description",
        "edge": "example.com/login",
        "logins.example.com": "password.default",
    }
    for name, place in held.items():
        message = sup.event("NotPublished", name)["message"]
        assert place in message
        assert ALLOW in message
    copy_of(sup, "twin")
    before = has_classes(tenant, "tidy")["tidy"]
    sup.patch(CLASSES, "tidy", {"mountOptions": ["username=svc,password=hunter2"]})
    assert "mountOptions[0]" in sup.event("NotPublished", "tidy")["message"]

    plans = [syncer("plan", *flags, kinds=KINDS) for flags in ((), ("-o", "json"))]
    assert all("red" in plan.stdout and "hunter2" not in plan.stdout + plan.stderr for plan in plans)
    assert "hunter2" not in all_that_was_said(daemon, sup, tenant)
    assert tenant.classes() == {"tidy": before}
    for path, name in ((PRIORITIES, "urgent"), (INGRESSES, "edge"), (CRDS, "logins.example.com")):
        assert tenant.get(path, name) is None

    sup.patch(CLASSES, "leaky", annotate({ALLOW: "true"}))
    copies = has_classes(tenant, "leaky", "tidy", "twin")
    assert copies["leaky"]["parameters"] == copies["twin"]["parameters"] == {"password": "hunter2"}
    assert not sup.events("NotPublished", "twin")

    # The cure: the old value is in the copies that are replaced.
    sup.delete(CLASSES, "leaky")
    sup.create(CLASSES, published("leaky", annotations=aliases, parameters={"secretName": "smb"}))
    for name in ("leaky", "twin"):
        copy_of(tenant, name, lambda copy: "password" not in copy["parameters"])
    assert "hunter2" not in all_that_was_said(daemon, sup, tenant)

    sup.patch(CLASSES, "twin", annotate({"example.com/password": "hunter2"}))
    assert "example.com/password" in sup.event("NotPublished", "twin")["message"]


def test_credentials_in_what_super_says_of_a_claim_are_masked(sup, tenant, start):
    install_crd(sup)
    sup.create(CLASSES, published("standard", allowVolumeExpansion=True))
    platforms.vcluster(sup, "red", tenant.config())
    daemon = start("--log-level=debug", sources=["vcluster"]).wait_for("synced")

    def both(name):
        original = tenant.create(CLAIMS, claim(name, storageClassName="standard"))
        return original, reflect(sup, original, *marks("vcluster", "red", original))

    fail(sup, both("new")[1], "mount -o username=svc,password=hunter2 //files/share: exit status 32")
    message = tenant.event("ProvisioningStalled", "new")["message"]
    assert "username=svc,password=*** //files/share: exit status 32" in message

    original, counterpart = both("grown")
    for cluster, obj in ((sup, counterpart), (tenant, original)):
        resize(cluster, bind(cluster, obj), "2Gi")
    condition = {
        "type": "ControllerResizeError",
        "status": "True",
        "message": "https://svc:hunter2@array: EOF",
    }
    path = f"{NAMESPACES}/{counterpart['metadata']['namespace']}/persistentvolumeclaims"
    sup.patch(path, f"{counterpart['metadata']['name']}/status", {"status": {"conditions": [condition]}})
    eventually(lambda: "https://svc:***@array: EOF" in json.dumps(tenant.events("ResizeStalled")))

    assert "hunter2" not in all_that_was_said(daemon, sup, tenant)
