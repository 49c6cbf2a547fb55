"""A slip is harmless, and a class can be retired without hurting the claims that use it."""

import itertools
import json
import re
import shlex
import time
from datetime import UTC, datetime
from pathlib import Path

from tests.cluster.helpers import (
    annotate,
    annotations,
    apply,
    come_to_rest,
    copy_of,
    guarding,
    has_classes,
    label,
    labels,
    restart_writes_nothing,
    uid,
)
from tests.cluster.test_claims import bind
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    PUBLIC,
    SECRETS,
    claim,
    published,
    storage_class,
)
from tests.support.waiting import consistently, eventually

UNPUBLISH, PUBLISH = {"metadata": {"labels": dict.fromkeys(PUBLIC)}}, {"metadata": {"labels": PUBLIC}}
RETIRE_ON, SUCCESSOR = "class-syncer/retire-on", "class-syncer/successor"


def use(tenant, name, class_name):
    tenant.create(CLAIMS, claim(name, storageClassName=class_name))
    bind(tenant, name)


def is_retiring(copy):
    return "class-syncer/retiring" in annotations(copy)


def test_a_mistyped_selector_is_held_under_safe_and_counted_in_either_mode(sup, tenant, other, start, syncer):
    for name, marks in (("standard", DEFAULT), ("fast", None)):
        sup.create(CLASSES, published(name, {"tier": "standard"}, marks))
    for cluster in (tenant, other):
        sup.register(cluster)
    use(tenant, "data", "standard")
    slip = {"classSelector": {"matchLabels": {"teir": "standard"}}}
    policies = [
        {"name": mode, "tenantSelector": {"matchLabels": {"slip": mode}}, "withdrawal": mode, **slip}
        for mode in ("safe", "prompt")
    ]
    daemon = start(policies=policies).wait_for("synced", 2)
    before = tenant.classes()

    flags = ("-o", "json", "--tenant=class-syncer/red")
    planned = json.loads(syncer("plan", *flags, policies=[slip], withdrawal="prompt").stdout)
    changes = {(each["action"], each["name"], each["claims"]) for each in planned["tenants"][0]["changes"]}
    assert changes == {("withdraw", "standard", 1), ("withdraw", "fast", 0)}

    sup.patch(SECRETS, "red", label(slip="safe"))
    sup.patch(SECRETS, "blue", label(slip="prompt"))
    has_classes(other)
    assert "withdrawal: prompt" in sup.event("WithdrawalHeld", "red")["message"]
    eventually(lambda: daemon.metric("syncer_tenants_offered_nothing") == 2)
    assert daemon.metric("syncer_withdrawals_held") == 1
    daemon = restart_writes_nothing(daemon, lambda: start(policies=policies), tenant, tenants=2)
    assert tenant.classes() == before

    sup.patch(SECRETS, "red", label(slip=None))
    eventually(lambda: daemon.metric("syncer_withdrawals_held") == 0)
    assert tenant.classes() == before
    sup.patch(SECRETS, "red", label(slip="safe"))
    eventually(lambda: daemon.metric("syncer_withdrawals_held") == 1)
    sup.patch(SECRETS, "red", label(slip="prompt"))
    has_classes(tenant)


def test_under_safe_a_copy_in_use_retires_and_goes_with_its_last_claim_and_its_twin_after_it(
    sup, tenant, start
):
    sup.create(CLASSES, published("old", annotations={**DEFAULT, "class-syncer/aliases": "gp2, gp3"}))
    sup.create(CLASSES, published("new"))
    sup.register(tenant)
    use(tenant, "data", "old")
    for cluster in (tenant, sup):
        use(cluster, "aliased", "gp2")
    settings = {"withdrawal": "safe", "policies": [{"claims": "deny"}]}
    daemon = guarding(start(admission=True, **settings))
    has_classes(tenant, "old", "new", "gp2", "gp3")

    sup.patch(CLASSES, "old", UNPUBLISH)
    for name in ("old", "gp2"):
        copy_of(tenant, name, is_retiring)
        tenant.event("Retiring", name)
    has_classes(tenant, "old", "new", "gp2")
    assert not PUBLIC.keys() & labels(has_classes(sup, "old", "new", "gp2")["gp2"]).keys()
    assert tenant.defaults() == []
    assert "retiring" in tenant.event("ClassDeprecated", "data")["message"]
    refused = apply(tenant, claim("more", storageClassName="old"))
    assert (refused.returncode, "retiring" in refused.stderr) == (1, True)
    daemon.stop()
    daemon = start(**settings).wait_for("synced")
    restart_writes_nothing(daemon, lambda: start(**settings), sup, tenant)

    for cluster in (tenant, sup):
        cluster.purge(f"{CLAIMS}/aliased")
    tenant.event("Withdrawn", "gp2")
    has_classes(sup, "old", "new")
    sup.patch(CLASSES, "old", PUBLISH)
    copy_of(tenant, "old", lambda found: not is_retiring(found))
    eventually(lambda: tenant.defaults() == ["old"])
    assert not tenant.events("ClassWithdrawn") + tenant.events("Restored") + tenant.saved()


def test_under_safe_nothing_goes_while_the_claims_cannot_be_read(sup, tenant, start):
    def grant(*more):
        return tenant.grant(
            "limited", [(["*"], ["storageclasses", "events", "configmaps", "namespaces", *more], ["*"])]
        )

    for name in ("old", "new"):
        sup.create(CLASSES, published(name))
    sup.register(grant(), "red")
    start(withdrawal="safe").wait_for("synced")
    sup.delete(CLASSES, "old")
    copy_of(tenant, "old", is_retiring)
    grant("persistentvolumeclaims")
    has_classes(tenant, "new")


def test_the_operator_hears_of_a_withdrawal_while_there_is_time_to_act(sup, tenant, other, start):
    sup.create(CLASSES, published("standard", annotations={"class-syncer/aliases": "gp2"}))
    sup.create(CLASSES, published("gold", {"tier": "gold"}))
    sup.create(CLASSES, published("plain"))  # or the demoted tenant would be offered nothing, and held
    for cluster in (tenant, other):
        sup.register(cluster)
        use(cluster, "data", "standard")
    no_gold = {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}
    demoted = {
        "tenantSelector": {"matchLabels": {"demoted": "yes"}},
        "classSelector": no_gold,
        "withdrawal": "safe",
    }
    start(withdrawDelay="1h", policies=[demoted]).wait_for("synced", 2)
    has_classes(tenant, "standard", "gp2", "gold", "plain")

    sup.delete(CLASSES, "standard")
    recreated, began = sup.create(CLASSES, storage_class("standard")), time.time()

    def on_the_new_class():
        found = [
            each["message"]
            for each in sup.events("WithdrawalPending")
            if each["involvedObject"].get("uid") == uid(recreated)
        ]
        return found and "in 2 tenants" in found[0] and "by 2 claims" in found[0] and found[0]

    message = eventually(on_the_new_class)
    due = datetime.fromisoformat(message.partition(" go at ")[2].split(". ")[0])
    assert abs(due.replace(tzinfo=UTC).timestamp() - began - 3600) < 60
    sup.patch(SECRETS, "red", label(demoted="yes"))
    assert "in 1 tenant " in sup.event("WithdrawalPending", "gold")["message"]
    consistently(lambda: len(tenant.classes()) == 4 and sup.get(CLASSES, "gp2"), 1)


def test_a_retiring_copy_in_use_is_not_deleted_under_prompt_without_a_warning(sup, tenant, start):
    sup.create(CLASSES, published("old"))
    sup.create(CLASSES, published("new"))
    sup.register(tenant)
    use(tenant, "data", "old")
    start(withdrawDelay="1h", withdrawal="prompt").wait_for("synced")
    sup.patch(CLASSES, "old", annotate({RETIRE_ON: "2020-01-01"}))
    copy_of(tenant, "old", is_retiring)
    sup.patch(CLASSES, "old", UNPUBLISH)
    assert "by 1 claim" in sup.event("WithdrawalPending", "old")["message"]


def test_a_class_is_deprecated_until_its_date_and_retires_then_in_either_mode(sup, tenant, other, start):
    marks = {RETIRE_ON: "2999-03-01", SUCCESSOR: "new", "class-syncer/aliases": "gp2", **DEFAULT}
    sup.create(CLASSES, published("old", annotations=marks))
    sup.create(CLASSES, published("new", {"tier": "new"}))
    sup.create(CLASSES, published("typo", annotations={RETIRE_ON: "01/03/2020"}))
    sup.register(tenant)
    sup.register(other, labels={"basic": "yes"})
    use(tenant, "data", "old")
    not_new = {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}
    basic = {"tenantSelector": {"matchLabels": {"basic": "yes"}}, "classSelector": not_new}
    guarding(start(admission=True, policies=[basic]), 2)

    warned = apply(tenant, claim("more", storageClassName="gp2"), "--dry-run=server")
    assert warned.returncode == 0
    for text in (
        tenant.event("Deprecated", "gp2")["message"],
        tenant.event("ClassDeprecated", "data")["message"],
        warned.stderr,
    ):
        assert ("2999-03-01" in text, '"new"' in text) == (True, True)
    assert '"new"' not in other.event("Deprecated", "old")["message"] + json.dumps(other.classes())
    assert "cannot be read" in sup.event("PublishWarning", "typo")["message"]

    due = time.time() + 3
    sup.patch(CLASSES, "old", annotate({RETIRE_ON: datetime.fromtimestamp(due, UTC).isoformat()}))
    copy_of(tenant, "old", is_retiring)
    assert time.time() >= due
    assert '"new"' in tenant.event("Retiring", "old")["message"]
    has_classes(tenant, "old", "new", "typo")
    has_classes(other, "typo")
    assert tenant.defaults() == []
    assert "retiring" in apply(tenant, claim("more", storageClassName="old"), "--dry-run=server").stderr
    come_to_rest(tenant)
    assert {event["count"] for event in tenant.events("ClassDeprecated")} == {1}


def test_the_recipes_of_the_operators_guide(sup, tenant, other, start):
    guide = (Path(__file__).parents[2] / "docs/operators.md").read_text().partition("## Recipes")[2]
    commands = iter(re.findall(r"(?m)^kubectl (.*)", guide.partition("\n## ")[0]))

    def run(count):
        for command in itertools.islice(commands, count):
            assert sup.kubectl(*shlex.split(command, comments=True)).returncode == 0, command

    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    sup.create(CLASSES, storage_class("gp3"))
    trial_id = sup.register(tenant)
    sup.register(other)
    other.create(CLASSES, storage_class("nfs"))
    not_on_trial = {"matchExpressions": [{"key": "stage", "operator": "NotIn", "values": ["trial"]}]}
    settings = {
        "policies": [{"classSelector": not_on_trial}],
        "exceptions": [{"tenants": [trial_id], "offer": ["gp3"]}],
    }
    daemon = start(**settings).wait_for("synced", 2)
    run(1)
    has_classes(tenant, "standard", "gp3")
    has_classes(other, "standard")
    run(1)
    has_classes(other, "standard", "gp3")
    run(2)
    eventually(lambda: tenant.defaults() == other.defaults() == ["gp3"])
    run(1)
    assert '"gp3"' in tenant.event("Deprecated", "standard")["message"]
    sup.patch(CLASSES, "standard", annotate({RETIRE_ON: "2020-01-01"}))
    has_classes(tenant, "gp3")
    run(1)
    has_classes(tenant, "standard", "gp3")
    assert next(commands, None) is None

    daemon.stop()
    settings["exceptions"].append({"tenants": ["*/blue"], "keep": {"names": ["nfs"]}})
    guarding(start(admission=True, **settings), 2)
    printed = other.kubectl(
        *shlex.split(re.search("`kubectl (.*?)`", other.event("Removed", "nfs")["message"])[1])
    )
    assert other.kubectl("apply", "-f", "-", stdin=printed.stdout).returncode == 0
    consistently(lambda: other.get(CLASSES, "nfs"))
