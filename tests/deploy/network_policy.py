"""What a NetworkPolicy admits, by the rules of the Kubernetes API. No network plugin runs in the tests."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network


@dataclass
class Caller:
    """Without a namespace it is no pod, but a host or a pod on a host's network."""

    namespace: str | None = None
    labels: dict = field(default_factory=dict)
    namespace_labels: dict = field(default_factory=dict)
    address: str = "10.244.1.7"


def admits(policy, pod, caller, port):
    """Whether the caller reaches this TCP port of the pod, which is given as its template."""
    spec = policy["spec"]
    if "Ingress" not in spec["policyTypes"] or not _selects(spec["podSelector"], pod["metadata"]["labels"]):
        return True
    names = {each["name"]: each["containerPort"] for each in pod["spec"]["containers"][0]["ports"]}

    def is_port(entry):
        return entry.get("protocol", "TCP") == "TCP" and names.get(entry["port"], entry["port"]) == port

    def is_caller(peer):
        return _is_peer(peer, caller, policy["metadata"]["namespace"])

    return any(
        _empty_or_any(is_port, rule.get("ports")) and _empty_or_any(is_caller, rule.get("from"))
        for rule in spec.get("ingress", [])
    )


def _empty_or_any(matches, entries):
    return not entries or any(map(matches, entries))


def _is_peer(peer, caller, own_namespace):
    if "ipBlock" in peer:
        return ip_address(caller.address) in ip_network(peer["ipBlock"]["cidr"])
    if caller.namespace is None or not _selects(peer.get("podSelector", {}), caller.labels):
        return False
    if "namespaceSelector" not in peer:
        return caller.namespace == own_namespace
    labels = {**caller.namespace_labels, "kubernetes.io/metadata.name": caller.namespace}
    return _selects(peer["namespaceSelector"], labels)


def _selects(selector, labels):
    def holds(key, operator, values=()):
        is_in, exists = labels.get(key) in values, key in labels
        return {"In": is_in, "NotIn": not is_in, "Exists": exists, "DoesNotExist": not exists}[operator]

    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        holds(**expression) for expression in selector.get("matchExpressions", [])
    )
