"""The Helm release, and its pods on the node."""

import time

from tests.cluster.helpers import uid
from tests.deploy.chart import helm
from tests.e2e.clusters import is_ready
from tests.support.objects import NAMESPACE, NAMESPACES
from tests.support.waiting import eventually

NAME = "class-syncer"
PATIENCE = 900  # seconds, for anything that the emulated node must do
_HOME = f"{NAMESPACES}/{NAMESPACE}"


class Installation:
    def __init__(self, sup, hosts):
        self._sup, self._hosts = sup, hosts

    def helm(self, verb, *words, **values):
        helm(verb, NAME, *words, f"--namespace={NAMESPACE}", values=values or None, cluster=self._sup)

    def kubectl(self, *words):
        done = self._sup.kubectl(f"--namespace={NAMESPACE}", *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def name_the_service(self):
        """Stand in for super's DNS."""
        address = self._sup.get(f"{_HOME}/services", NAME)["spec"]["clusterIP"]
        with self._hosts.open("a") as hosts:
            hosts.write(f"{address} {NAME}.{NAMESPACE}.svc\n")

    def pods(self):
        return self._sup.items(f"{_HOME}/pods")

    def only_pod(self, image, replacing=None):
        """Wait until one ready pod is left, and return its uid. It runs this image, and never restarted."""

        def settled():
            time.sleep(1)  # the node needs the CPU more
            pods = self.pods()
            return len(pods) == 1 and uid(pods[0]) != replacing and is_ready(pods[0]) and pods[0]

        pod = eventually(settled, PATIENCE)
        [container] = pod["status"]["containerStatuses"]
        assert (container["image"], container["restartCount"]) == (image, 0)
        return uid(pod)

    def logs(self):
        return self.kubectl("logs", f"deployment/{NAME}")
