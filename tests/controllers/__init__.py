"""The whole daemon on virtual time, against simulated apiservers in memory.

A test here reads like one in tests/cluster, and has the same fixtures and helpers:

    def test_a_copy_is_restored(sup, tenant, start):
        sup.create(CLASSES, published("fast"))
        sup.register(tenant)
        daemon = start(mode="enforce").wait_for("synced")
        tenant.delete(CLASSES, "fast")
        tenant.event("Restored", "fast")

Time. The daemon runs only while the test waits, in `eventually`, `consistently` or `time.sleep`. A wait costs
only what the daemon does in it: a second or two for ten minutes. For longer spans `clock.shift(seconds)` sets
every wall clock, and `daemon.skew = seconds` or `start(skew=...)` that of one daemon.

Restarts. `daemon.stop()` or `daemon.kill()`, then `start()` again. Several daemons can run at once.

Faults. `proxy = behind_proxy(sup)`, `start(kubeconfig=proxy.config())`, and then
`proxy.inject(status(503), class_list, times=3)`, with tests/faults/injections.py. `cluster.grant` gives a
kubeconfig with fewer permissions, and `cluster.go_down()` and `come_up()` stop and start an apiserver.

Platforms and statuses. Use tests/cluster/platforms.py, tests/cluster/stalls.py and tests/support/statuses.py.

There is no TLS, no schema, and nothing else that tests/simulated lacks, and hardly any kubectl.
So each behaviour keeps one test on real apiservers: in tests/cluster, or by a line in
tests/faults/test_on_real_apiservers.py, which runs a test from here against them.
"""
