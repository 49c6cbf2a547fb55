import dataclasses

import pytest

from syncer.rules.available import AvailableClasses
from syncer.rules.classes import copies, retirement
from syncer.rules.classes.retirement import UNUSED, Fate, Use
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Observed
from tests.support.objects import DEFAULT, published, storage_class
from tests.unit.builders import converged, defaults_of, offer_of, step_for, take

OLD, OTHER = published("old", annotations=DEFAULT), published("other")
COPY = Observed.of(STORAGE_CLASS, converged(offer_of(OLD))["old"])
RETIRING = COPY._replace(retiring=True)


def past_its_date(offer):
    return dataclasses.replace(offer, retired={"old": copies.publish(STORAGE_CLASS, OLD)})


PROMPT, SAFE, EMPTY = offer_of(OTHER, withdrawal="prompt"), offer_of(OTHER), offer_of()
PENDING, BOUND, UNREADABLE = Use(claims=2), Use(claims=2, bound=1), None
OWN = Observed.of(STORAGE_CLASS, storage_class("old", parameters={"made": "here"}))


@pytest.mark.parametrize(
    ("offer", "found", "lingering", "use", "fate"),
    [
        (PROMPT, COPY, True, BOUND, Fate.STAYS),
        (PROMPT, COPY, False, BOUND, Fate.GOES),
        (PROMPT, COPY, False, UNREADABLE, Fate.GOES),
        (PROMPT, RETIRING, False, BOUND, Fate.GOES),
        (offer_of(withdrawal="prompt"), COPY, False, UNUSED, Fate.GOES),
        (SAFE, COPY, True, UNUSED, Fate.STAYS),
        (SAFE, COPY, False, BOUND, Fate.RETIRES),
        (SAFE, COPY, False, PENDING, Fate.RETIRES),
        (SAFE, COPY, False, UNREADABLE, Fate.RETIRES),
        (SAFE, COPY, False, UNUSED, Fate.GOES),
        (SAFE, RETIRING, True, UNUSED, Fate.RETIRES),
        (SAFE, RETIRING, False, UNUSED, Fate.GOES),
        (EMPTY, COPY, False, UNUSED, Fate.STAYS),
        (EMPTY, RETIRING, False, UNUSED, Fate.GOES),
        (past_its_date(PROMPT), COPY, False, BOUND, Fate.RETIRES),
        (past_its_date(PROMPT), COPY, False, UNUSED, Fate.GOES),
        (past_its_date(SAFE), COPY, True, UNUSED, Fate.STAYS),
        (past_its_date(EMPTY), COPY, False, UNUSED, Fate.STAYS),
    ],
)
def test_the_fate_of_a_copy_that_is_no_longer_offered(offer, found, lingering, use, fate):
    assert retirement.fate(offer, found, use, lingering=lingering) is fate


@pytest.mark.parametrize("offer", [PROMPT, SAFE, EMPTY])
@pytest.mark.parametrize(
    ("use", "is_kept"), [(BOUND, True), (UNREADABLE, True), (PENDING, False), (UNUSED, False)]
)
def test_only_bound_claims_keep_a_tenant_made_class_under_either_withdrawal(offer, use, is_kept):
    assert retirement.is_kept_by_claims(offer, OWN, use) is is_kept


@pytest.mark.parametrize("found", [COPY, OWN])
def test_a_class_in_use_may_be_replaced_under_its_name(found):
    assert not retirement.is_kept_by_claims(offer_of(OLD), found, BOUND)


@pytest.mark.parametrize("expandable", [False, True])
def test_resizing_is_promised_only_for_a_class_that_allows_it(expandable):
    tenant = converged(offer_of(published("old", allowVolumeExpansion=expandable)))
    available = AvailableClasses(SAFE, {"old": Observed.of(STORAGE_CLASS, tenant["old"])}, {}, {"old"})
    notices = retirement.retiring(available, "old"), retirement.deprecated(available, "old", 0)
    assert {"can still be resized" in each.message for each in notices} == {expandable}


def test_a_deprecated_class_is_not_among_those_to_use():
    available = AvailableClasses(offer_of(OLD, published("new")), {}, {}, set())
    assert retirement.deprecated(available, "old", 0).message.endswith("Classes you can use: new.")


def test_a_retiring_copy_is_not_the_default_and_comes_back_as_it_was():
    before = converged(offer_of(OLD))
    tenant = dict(before)
    take(step_for(SAFE, "old", tenant, use=BOUND), "old", tenant)
    assert (defaults_of(tenant), step_for(SAFE, "old", tenant, use=BOUND)) == (set(), None)
    assert converged(offer_of(OLD), tenant) == before


@pytest.mark.parametrize(("offered", "named"), [([published("new")], '"new"'), ([], "another class")])
def test_a_successor_is_named_and_copied_only_where_it_is_offered(offered, named):
    offer = offer_of(published("old", annotations={"class-syncer/successor": "new"}), *offered)
    assert retirement.instead(offer, "old") == named
    assert "new" not in str(converged(offer)["old"])
