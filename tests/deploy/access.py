"""What RBAC grants, and what the audit log shows the daemon to use, both as (verb, resource.group)."""

from tests.support.objects import NAMESPACES


def qualified(resource, group):
    return f"{resource}.{group}" if group else resource


def granted(*roles):
    return {
        (verb, qualified(resource, group))
        for role in roles
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def _asked(entries):
    return {
        (entry["verb"], qualified(about["resource"], about.get("apiGroup")))
        for entry in entries
        if (about := entry.get("objectRef"))
    }


def used(cluster):
    return _asked(cluster.requests())


def forbidden(cluster):
    """By the authorizer's verdict: the daemon's own webhook also answers its probe with a 403."""
    return _asked(
        entry
        for entry in cluster.requests()
        if entry.get("annotations", {}).get("authorization.k8s.io/decision") != "allow"
    )


def service_account_config(cluster, namespace, name):
    path = f"{NAMESPACES}/{namespace}/serviceaccounts/{name}/token"
    return cluster.plane.config_for(cluster.must("POST", path, {"spec": {}})["status"]["token"])
