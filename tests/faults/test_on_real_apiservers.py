"""Tests of tests/controllers, run against a real daemon and real apiservers: one for each behaviour."""

import inspect

import pytest

from tests.controllers import (
    test_collecting,
    test_connections,
    test_failover,
    test_gateways,
    test_hosting,
    test_identity,
    test_network,
    test_nothing_lost,
    test_other_writers,
    test_policies,
    test_publishing,
    test_quotas,
    test_slow_super,
    test_stalls,
)


def case(test, soak=False, **arguments):
    name = "-".join([test.__name__.removeprefix("test_"), *map(str, arguments.values())])
    return pytest.param(test, arguments, id=name, marks=[pytest.mark.soak] * soak)


CASES = [
    case(
        test_collecting.test_a_different_class_with_an_offered_name_is_saved_and_replaced_whatever_marks_it_has
    ),
    case(test_collecting.test_without_a_save_or_a_notice_there_is_no_removal, missing="configmaps"),
    case(test_connections.test_a_stale_view_of_super_removes_nothing),
    case(test_gateways.test_super_behind_a_broken_gateway_is_unhealthy_and_nothing_goes, answer="404-status"),
    case(test_identity.test_a_registration_that_turns_into_super_gets_no_write, outage=False),
    case(test_network.test_a_bad_read_deletes_nothing_and_loses_nothing, fault="watch-410"),
    case(test_network.test_each_write_fails_once_and_takes_effect_once, fault="lost-reply"),
    case(test_nothing_lost.test_a_tenants_edit_of_a_copy_is_saved_before_it_is_put_back),
    case(test_nothing_lost.test_a_new_default_that_is_too_large_to_copy_leaves_the_old_one),
    case(
        test_other_writers.test_a_copy_that_another_syncer_writes_first_gets_the_true_event, reason="Updated"
    ),
    case(test_publishing.test_no_copy_is_the_default_while_a_tenant_made_class_is),
    case(
        test_quotas.test_a_claim_that_does_not_fit_is_warned_at_apply_and_told_while_it_waits,
        source="vcluster",
    ),
    case(
        test_stalls.test_a_failure_is_relayed_at_once_and_a_long_wait_after_stall_after,
        source="virtualcluster",
    ),
    case(test_stalls.test_a_resize_that_fails_in_super_says_why),
    # These wait for long.
    case(test_connections.test_without_permission_to_list_classes_in_super_nothing_is_deleted, soak=True),
    case(test_failover.test_no_class_is_lost_or_removed_twice, soak=True),
    case(
        test_hosting.test_a_watch_that_is_cut_when_idle_resumes_without_a_full_list,
        soak=True,
        idle=50,
        cuts=2,
    ),
    case(test_network.test_silent_watches_are_noticed_and_nothing_is_missed, soak=True),
    case(test_network.test_a_write_that_gets_no_reply_is_tried_again, soak=True),
    case(test_policies.test_a_tenant_that_may_choose_its_default_keeps_its_choice, soak=True),
    case(test_slow_super.test_a_slow_super_does_not_cost_the_lease, soak=True, since="the-start"),
]


@pytest.mark.parametrize(("test", "arguments"), CASES)
def test_it_holds(request, test, arguments):
    fixtures = [name for name in inspect.signature(test).parameters if name not in arguments]
    test(**arguments, **{name: request.getfixturevalue(name) for name in fixtures})
