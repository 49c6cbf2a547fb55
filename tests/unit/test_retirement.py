import dataclasses

import pytest

from syncer.rules import copies, passwords, retirement, risks
from syncer.rules.available import AvailableClasses
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.messages import retirement as say
from syncer.rules.offer import Observed
from syncer.rules.retirement import Fate
from tests.support.objects import DEFAULT, published, storage_class
from tests.unit.builders import converged, defaults_of, offer_of, step_for, take

OLD, OTHER = published("old", annotations=DEFAULT), published("other")
COPY = Observed.of(STORAGE_CLASS, converged(offer_of(OLD))["old"])
RETIRING = COPY._replace(retiring=True)


def past_its_date(offer):
    return dataclasses.replace(offer, retired={"old": copies.publish(STORAGE_CLASS, OLD)})


PROMPT, SAFE, EMPTY = offer_of(OTHER), offer_of(OTHER, withdrawal="safe"), offer_of(withdrawal="safe")


@pytest.mark.parametrize(
    ("offer", "found", "lingering", "in_use", "fate"),
    [
        (PROMPT, COPY, True, True, Fate.STAYS),
        (PROMPT, COPY, False, True, Fate.GOES),
        (PROMPT, COPY, False, None, Fate.GOES),
        (PROMPT, RETIRING, False, True, Fate.GOES),
        (offer_of(), COPY, False, False, Fate.GOES),
        (SAFE, COPY, True, False, Fate.STAYS),
        (SAFE, COPY, False, True, Fate.RETIRES),
        (SAFE, COPY, False, None, Fate.STAYS),
        (SAFE, COPY, False, False, Fate.GOES),
        (SAFE, RETIRING, True, True, Fate.RETIRES),
        (SAFE, RETIRING, False, None, Fate.RETIRES),
        (SAFE, RETIRING, False, False, Fate.GOES),
        (EMPTY, COPY, False, False, Fate.STAYS),
        (EMPTY, RETIRING, False, False, Fate.GOES),
        (past_its_date(PROMPT), COPY, True, True, Fate.RETIRES),
        (past_its_date(PROMPT), COPY, False, None, Fate.STAYS),
        (past_its_date(PROMPT), COPY, False, False, Fate.GOES),
        (past_its_date(EMPTY), COPY, False, True, Fate.RETIRES),
    ],
)
def test_the_fate_of_a_copy_that_is_no_longer_offered(offer, found, lingering, in_use, fate):
    assert retirement.fate(offer, found, lingering=lingering, in_use=in_use) is fate


@pytest.mark.parametrize("expandable", [False, True])
def test_resizing_is_promised_only_for_a_class_that_allows_it(expandable):
    tenant = converged(offer_of(published("old", allowVolumeExpansion=expandable)))
    available = AvailableClasses(SAFE, {"old": Observed.of(STORAGE_CLASS, tenant["old"])}, {})
    notices = say.retiring(available, "old"), say.deprecated(available, "old", 0)
    of_claims = say.claim_retiring(available, "old"), say.claim_deprecated(available, "old", 0)
    assert {"resized" in text for text in (*of_claims, *(each.message for each in notices))} == {expandable}


def test_a_retiring_copy_is_not_the_default_and_comes_back_as_it_was():
    before = converged(offer_of(OLD))
    tenant = dict(before)
    take(step_for(SAFE, "old", tenant, in_use=True), "old", tenant)
    assert (defaults_of(tenant), step_for(SAFE, "old", tenant, in_use=True)) == (set(), None)
    assert converged(offer_of(OLD), tenant) == before


@pytest.mark.parametrize(("offered", "named"), [([published("new")], '"new"'), ([], "another class")])
def test_a_successor_is_named_and_copied_only_where_it_is_offered(offered, named):
    offer = offer_of(published("old", annotations={"class-syncer/successor": "new"}), *offered)
    assert say.instead(offer, "old") == named
    assert "new" not in str(converged(offer)["old"])


@pytest.mark.parametrize(
    ("key", "value", "is_password"),
    [
        ("password", "hunter2", True),
        ("adminPassword", "hunter2", True),
        ("restuserkey", "hunter2", True),
        ("api_token", "hunter2", True),
        ("secretAccessKey", "hunter2", True),
        ("clientSecret", "Hunter2~", True),
        ("endpoint", "https://admin:hunter2@array.example.com", True),
        ("csi.storage.k8s.io/provisioner-secret-name", "ceph", False),
        ("csi.storage.k8s.io/node-stage-secret-namespace", "${pvc.namespace}", False),
        ("adminSecretName", "ceph", False),
        ("secretRef", "ceph", False),
        ("secret", "ceph-admin", False),
        ("passwordSecretName", "ceph", False),
        ("kmsKeyId", "arn:aws:kms:eu-west-1:1:key/a", False),
        ("disk-encryption-key", "projects/a/cryptoKeys/b", False),
        ("storeAccountKey", "false", False),
        ("cacheBypass", "reads", False),
        ("password", "", False),
        ("adminPassword", "/hunter2", True),
        ("password_base64", "hunter2", True),
        ("client_secret", "hunter2", True),
        ("adminKey", "hunter2", True),
        ("username", "a,password=hunter2", True),
        ("connectionString", "AccountName=a;AccountKey=hunter2;", True),
        ("credentials", "my-secret", False),
        ("credentials", "/etc/smb.cred", False),
        ("privateKey", "/etc/ssl/a.key", False),
        ("passwordSecretKey", "password", False),
        ("nodePublishSecret", "${pvc.annotations['a/b']}", False),
    ],
)
def test_what_is_taken_for_a_password_is_never_quoted(key, value, is_password):
    for source in (
        storage_class("a", parameters={key: value}),
        storage_class("a", mountOptions=[f"{key}={value}"]),
    ):
        assert bool(passwords.suspects(source)) == is_password
        assert "hunter2" not in str(risks.of_storage_class(source)).lower()
