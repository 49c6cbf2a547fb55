from collections import Counter

import pytest

from syncer.rules.shards import Shard

TENANTS = [f"team-{number % 7}/tenant-{number}" for number in range(1000)]


def owners(shards):
    found = {}
    for tenant in TENANTS:
        [found[tenant]] = [number for number in range(shards) if Shard(number, shards).serves(tenant)]
    return found


@pytest.mark.parametrize("shards", [1, 2, 4])
def test_a_new_shard_takes_its_share_and_no_other_tenant_moves(shards):
    before, after = owners(shards), owners(shards + 1)
    assert {after[tenant] for tenant in TENANTS if after[tenant] != before[tenant]} == {shards}
    share = len(TENANTS) / (shards + 1)
    assert all(0.8 * share < count < 1.2 * share for count in Counter(after.values()).values())
