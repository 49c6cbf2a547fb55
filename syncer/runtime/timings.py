"""The daemon's timeouts, intervals and backoffs, in seconds. Those that users set are in the settings."""

import random
from typing import NamedTuple


class Backoff(NamedTuple):
    """A delay that doubles with each failure in a row."""

    first: float
    longest: float
    jitter: float = 0.0  # the share by which a delay may be shorter

    def delay(self, failures: int) -> float:
        seconds = min(self.first * 2.0 ** min(failures - 1, 30), self.longest)
        return seconds * random.uniform(1 - self.jitter, 1)


# As in client-go. The jitter keeps a fleet from reconnecting all at once.
RECONNECT = Backoff(0.8, 30, jitter=0.3)
REQUEUE = Backoff(0.25, 60)  # a key whose reconcile failed
CONFLICT = Backoff(2, 300)  # a name whose writes keep being undone
CONFLICT_MEMORY = 900  # how long an undone write counts towards that backoff

CONNECT_TIMEOUT = 10
REQUEST_TIMEOUT = 30
LONGEST_RETRY_AFTER = 60
SECOND_CONNECTION_AFTER = 0.5  # how long a request waits for the tenant's one connection

# The server is asked to end a watch after this long. One that it does not end is dead.
WATCH = (68, 78)
# For a watch whose client also has a WATCH. That one detects a dead connection, and then both restart.
LONG_WATCH = (280, 320)
WATCH_GRACE = 5  # how much earlier or later than asked the server may end a watch
STABLE_WATCH = 5  # a watch that lasts this long resets the backoff
# A new list repairs what no watch reports, such as an etcd restore under a running apiserver.
RELIST = (1500, 2100)

LIVE_READ_TIMEOUT = 10  # a live read goes to super's apiserver, and not to the informer's cache
LIVE_READ_MAX_AGE = 1.0
# How long admission waits for a live read of super. The apiserver gives the webhook 2 s in all.
LIVE_READ_PATIENCE = 1.2
CLAIMS_READ_PATIENCE = 0.4  # and, before that, for a list of the tenant's claims
REFUSAL_PATIENCE = 0.4  # how long the webhook in super waits for a live read, before it judges by the cache
WEBHOOK_TIMEOUT = 2
# After SIGTERM, the webhook in super answers until it has had no call for this long, and at most for that.
SHUTDOWN_QUIET, SHUTDOWN_LONGEST = 5.0, 15.0
WATCH_LAG = 2.0  # a watch that stays this far behind the live reads is restarted

LEASE_DURATION = 15
RENEW_DEADLINE = 10  # the leader stops here, 5 s before anyone may take over
RENEW_EVERY = 2
ACQUIRE_EVERY = 1  # bounds the handover after a clean stop
LEASE_REQUEST_TIMEOUT = 5
RELEASE_TIMEOUT = 2
DRAIN_TIMEOUT = 1.0  # at shutdown: for the copies under way, and again for Events and records

# Events and records wait for a pause in a tenant's changes, so that a burst of copies goes first.
DEBOUNCE = 0.15
LONGEST_DEBOUNCE = 3.0
EVENT_REFRESH = 50 * 60.0  # Events expire after an hour
BRIEF_OUTAGE = 30.0  # an apiserver that is back by then was only restarting
FINALIZER_PATIENCE = 1.5  # before finalizers are reported as holding up a removal
CLAIM_SETTLE = 1.0  # for a volume to bind or a class to arrive, before a claim gets an Event
QUOTA_SETTLE = 3.0  # waiting claims are judged again this long after a quota changes
SUMMARY_QUOTA = 30.0  # the least time between two writes of a summary for its quota figures
NEW_CLAIM = 600.0  # a claim counts as new up to this age
ADMISSION_DEFECT = 30  # how long a defect in answering admission keeps a tenant from being synced
CLOCK_RECHECK = 15  # between checks of a date, since timers do not notice when the wall clock jumps
UNUSED_TWIN_CHECK = 10  # between checks of whether the class of a removed alias can be deleted
CLAIMS_PROBE = 10  # between checks that super reaches the webhook
ENFORCEMENT_STATUS = 2  # between updates of the status of `claims: enforce`
HELD_UPGRADE_RECHECK = 60
ARCHIVE_CLEANUP = 6 * 3600
SETTINGS_POLL = 0.5
SETTINGS_SETTLE = 3.0  # how long a changed settings file must stay the same, in case it is half written
PAUSE_PATIENCE = 20  # how long `uninstall` waits for a TenantStatus to show `paused`
CERTIFICATE_FILES_POLL = 2
CERTIFICATE_RENEWAL_CHECK = 3600

RECOVERY = 3.0  # how long a tenant is healthy before TenantRecovered
# A TenantStatus waits this long after a change, so that a burst is one write and its copies go first.
STATUS_DELAY, STATUS_COUNTS_DELAY = 2.0, 5.0
SLOW_WORK = 5.0  # work that lasts this long shows in a TenantStatus as `syncing`
STATUS_FLUSH = 10.0  # at shutdown: for the decisions that are not stored yet, while super keeps answering
STATUS_FORBIDDEN = 10.0  # between tries of a write that is forbidden
HEARTBEAT_EVERY, HEARTBEAT_DURATION = 5, LEASE_DURATION
DEMAND_MEMORY = 30 * 86400  # a refused name is forgotten this long after its last refusal


def resync_interval(tenants: int) -> float:
    """Between checks of what no watch covers in a tenant. The whole fleet makes about one a second."""
    return min(max(5, tenants), 600) * random.uniform(0.8, 1)
