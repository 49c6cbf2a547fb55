"""A write of the record builds on a version that others may have changed."""

import json

import pytest

from tests.support.objects import CLASSES, CONFIG_MAPS, published
from tests.support.waiting import eventually

RECORD = "class-syncer"


def logged(tenant):
    return [line["name"] for line in tenant.log()]


@pytest.fixture
def proxy(tenant, behind_proxy):
    return behind_proxy(tenant)


@pytest.fixture(autouse=True)
def daemon(sup, tenant, proxy, start):
    sup.create(CLASSES, published("first"))
    sup.register(proxy.config(), "red")
    daemon = start().wait_for("synced")
    eventually(lambda: logged(tenant) == ["first"])
    return daemon


def test_most_writes_need_no_read(sup, tenant, proxy):
    proxy.exchanges.clear()
    for name in "abcde":
        sup.create(CLASSES, published(name))
        eventually(lambda name=name: logged(tenant)[-1] == name)
    methods = [each.method for each in proxy.exchanges if each.path == f"{CONFIG_MAPS}/{RECORD}"]
    assert methods.count("GET") < methods.count("PUT")


def test_a_line_that_another_replica_added_is_kept(sup, tenant):
    log = tenant.get(CONFIG_MAPS, RECORD)["data"]["log"] + json.dumps({"name": "theirs"}) + "\n"
    tenant.patch(CONFIG_MAPS, RECORD, {"metadata": {"labels": {"team": "a"}}, "data": {"log": log}})
    sup.create(CLASSES, published("second"))
    eventually(lambda: logged(tenant) == ["first", "theirs", "second"])
    assert tenant.get(CONFIG_MAPS, RECORD)["metadata"]["labels"] == {"team": "a"}


def test_a_deleted_record_comes_back_with_the_next_line(sup, tenant):
    tenant.delete(CONFIG_MAPS, RECORD)
    sup.create(CLASSES, published("second"))
    eventually(lambda: logged(tenant) == ["second"] and "first, second" in tenant.summary())
