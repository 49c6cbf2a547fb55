"""`claims: enforce` has no gap while a replica answers. Claims are sent without pause through each fault."""

import contextlib
import http.client
import itertools
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.cluster import platforms
from tests.cluster.enforcement import enforcing, is_refused, unjudged
from tests.cluster.platforms import HOME
from tests.faults.injections import anything, status
from tests.faults.service import Service
from tests.support.cluster import Cluster
from tests.support.objects import CLASSES, NAMESPACES, claim, published
from tests.support.waiting import eventually

BASIC = {"tier": "basic"}
ENFORCE = {"classSelector": {"matchLabels": BASIC}, "claims": "enforce"}
IN_SUPER = f"{NAMESPACES}/{HOME}/persistentvolumeclaims"
OF_RED = {"k3k.io/clusterName": "red"}
ENDPOINTS_LAG = 2  # seconds for which the Service still routes to a replica after its SIGTERM


class Traffic:
    """Counts super's answers by class. An allowed claim is a dry run, so that nothing piles up."""

    def __init__(self, sup):
        self.answers, self._sup, self._done = Counter(), sup, threading.Event()
        self.forbidden_claim = threading.Lock()  # held while one is on its way

    @contextlib.contextmanager
    def flowing(self):
        with ThreadPoolExecutor(2) as pool:
            senders = [
                pool.submit(self._send, *each) for each in (("premium", ""), ("standard", "?dryRun=All"))
            ]
            try:
                yield self
            finally:
                self._done.set()
        for sender in senders:
            sender.result()

    def _send(self, class_name, query):
        with contextlib.closing(Cluster(self._sup.plane)) as sup:
            for number in itertools.takewhile(lambda _: not self._done.is_set(), itertools.count()):
                body = claim(f"{class_name}-{number}", {}, OF_RED, storageClassName=class_name)
                try:
                    with contextlib.nullcontext() if query else self.forbidden_claim:
                        code, answer = sup.call("POST", IN_SUPER + query, body)
                except (OSError, http.client.HTTPException):  # super is down
                    sup.close()
                    self._done.wait(0.02)
                    continue
                if code == 201:
                    self.answers[class_name, "admitted"] += 1
                    if not query:
                        self._sup.adopt(IN_SUPER, body["metadata"]["name"])
                elif "claims.class-syncer" in str(answer):
                    self.answers[class_name, "refused"] += 1

    def check(self, step):
        """Once more of each kind has been answered."""

        def answered(class_name):
            return self.answers[class_name, "admitted"] + self.answers[class_name, "refused"]

        before = {name: answered(name) for name in ("premium", "standard")}
        eventually(lambda: all(answered(name) > count + 3 for name, count in before.items()))
        assert set(self.answers) == {("premium", "refused"), ("standard", "admitted")}, (step, self.answers)


@pytest.mark.parametrize("outage", [0, pytest.param(45, marks=pytest.mark.soak)])
def test_no_forbidden_claim_is_admitted_and_no_allowed_one_refused(
    outage, sup, behind_proxy, start, tmp_path
):
    sup.create(CLASSES, published("standard", BASIC))
    sup.create(CLASSES, published("premium"))
    platforms.k3k(sup, "red", {})
    proxy = behind_proxy(sup)

    def replica():
        flags = ("--leader-elect", f"--webhook-url={service.url}")
        daemon = start(*flags, kubeconfig=proxy.config(), sources=["k3k"], policies=[ENFORCE])
        service.endpoints = [*service.endpoints, daemon]
        return daemon

    def replace(old):
        """One step of a rolling restart."""
        new, was_leader = replica(), old.leads()
        old.process.popen.send_signal(signal.SIGTERM)
        eventually(lambda: old.get("/readyz")[0] == 503)
        time.sleep(ENDPOINTS_LAG)
        if was_leader:  # the Lease has moved, although the old leader still answers
            eventually(lambda: any(each.leads() for each in service.endpoints if each is not old))
            assert old.process.popen.poll() is None
        assert unjudged(old) == 0
        service.endpoints = [each for each in service.endpoints if each is not old]
        assert old.process.popen.wait(30) == 0
        return new

    with Service() as service:
        first = enforcing(replica())
        eventually(lambda: is_refused(sup, "k3k", "red"))
        second = replica() if outage else None
        with Traffic(sup).flowing() as traffic:
            for old in filter(None, (first, second)):
                replace(old)
                traffic.check("a rolling restart, and the leader's handover")

            # A selector on namespaces makes each replica start another watch.
            selector = {"matchLabels": {"kubernetes.io/metadata.name": HOME}}
            for file in tmp_path.glob("daemon-*/settings.yaml"):
                changed = {"policies": [{**ENFORCE, "namespaceSelector": selector}]}
                file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | changed))
            for daemon in service.endpoints:
                eventually(lambda d=daemon: d.metric("syncer_super_watch_healthy", resource="namespaces"))
            traffic.check("a change of settings")

            proxy.freeze()
            traffic.check("super hangs")
            proxy.inject(status(503), anything, times=10**9)
            proxy.thaw()
            proxy.cut_watches()
            eventually(lambda: not service.endpoints[0].metric("syncer_super_watch_healthy"))
            traffic.check("super cannot be read")
            proxy.heal()
            assert not any(map(unjudged, service.endpoints))  # a call that super's crash cuts off may count

            if outage:
                sup.plane.process.stop()
                time.sleep(outage)
                sup.plane.launch()
                sup.plane.process.wait_until(sup.plane.is_ready)
                leader = eventually(lambda: [each for each in service.endpoints if each.leads()], 90)[0]
                traffic.check("super was down")

                # Calls to a replica that has crashed fail open, so none is made while it is an endpoint.
                with traffic.forbidden_claim:
                    leader.kill()
                    service.endpoints = [standby] = [each for each in service.endpoints if each is not leader]
                    eventually(lambda: leader.webhook_port not in service.connected)
                eventually(standby.leads)
                traffic.check("a failover")
    print(traffic.answers)
