"""The chart's switch for reading quotas."""

import pytest

from tests.deploy.access import granted
from tests.deploy.chart import render


@pytest.mark.parametrize(
    ("values", "is_granted"),
    [
        ({}, True),
        ({"rbac": {"quotas": False}}, False),
        ({"rbac": {"aliases": False}, "settings": {"sources": ["vcluster"]}}, True),
        ({"rbac": {"aliases": False}, "settings": {"sources": ["secret"]}}, False),
        ({"settings": {"kinds": ["PriorityClass"]}}, False),
    ],
)
def test_quotas_are_readable_only_where_they_are_used(values, is_granted):
    grants = granted(*render("ClusterRole", **values).values())
    verbs = {verb for verb, resource in grants if resource == "resourcequotas"}
    assert verbs == ({"list", "watch"} if is_granted else set())
