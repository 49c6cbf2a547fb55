"""What an operator reads about a tenant, as Events on the object that registers it."""

from syncer.rules.text import Notice, plain, quoted

_NEXT_STEP = {
    "invalid": "Nothing is synced there until that is mended.",
    "unauthorized": "Renew its kubeconfig, or grant the missing permission.",
    "unreachable": "It catches up by itself when its apiserver answers again.",
}
_CLASS_SYNC_ADVICE = (
    "If the tenant's platform has a class sync of its own, such as vcluster's "
    "sync.fromHost.storageClasses, turn it off or give it a selector on the public label."
)


def tenant_unhealthy(tenant: str, state: str, cause: str) -> Notice:
    text = f"Tenant {tenant} is {state}: {plain(cause, 600)}. {_NEXT_STEP[state]}"
    return Notice("Warning", "TenantUnhealthy", text, state if state == "unreachable" else cause)


def tenant_recovered(tenant: str) -> Notice:
    return Notice("Normal", "TenantRecovered", f"Tenant {tenant} is healthy again.")


def claims_unexplained(tenant: str, cause: str) -> Notice:
    text = (
        f"Claims in tenant {tenant} get no explanations: {plain(cause, 600)}. Its classes are still synced."
    )
    return Notice("Warning", "TenantUnhealthy", text, "claims")


def contested(tenant: str, kind: str, name: str, platform_advice: str) -> Notice:
    text = (
        f"Something in tenant {tenant} keeps undoing the work on {kind} {quoted(name)}, so it has slowed "
        f"down. {platform_advice or _CLASS_SYNC_ADVICE} Otherwise look for an operator in the tenant that "
        "needs `keep`, or one apiserver that is registered twice."
    )
    return Notice("Warning", "Contested", text)


def copied_by_another(tenant: str, name: str, platform_advice: str) -> Notice:
    text = (
        f"Something keeps copying classes of the super cluster that are not offered, such as {quoted(name)}, "
        f"into tenant {tenant}. They are refused. {platform_advice or _CLASS_SYNC_ADVICE}"
    )
    return Notice("Warning", "Contested", text)


def registered_twice(tenant: str, other: str) -> Notice:
    text = f"Tenant {tenant} and tenant {other} are one apiserver, registered twice. Remove one registration."
    return Notice("Warning", "Contested", text, other)


def sync_failed(tenant: str, kind: str, name: str, answer: str) -> Notice:
    text = f"Tenant {tenant} refuses the write of {kind} {quoted(name)}: {plain(answer, 400)}. It is retried."
    return Notice("Warning", "SyncFailed", text)


def default_not_offered(tenant: str, policy: str, name: str) -> Notice:
    text = (
        f"Policy {quoted(policy)} has defaultClass {quoted(name)}, which is not offered to tenant {tenant}, "
        "so no copy is its default. Publish that class, or change classSelector or defaultClass."
    )
    return Notice("Warning", "DefaultClassNotOffered", text, name)


def withdrawal_held(tenant: str, policy: str) -> Notice:
    under = f" under policy {quoted(policy)}" if policy else ""
    text = (
        f"Tenant {tenant} is offered no class{under}, so its copies stay. If that is a slip, mend the "
        "classSelector, the public label or retire-on. If it is meant, set withdrawal: prompt for it."
    )
    return Notice("Warning", "WithdrawalHeld", text)


def not_enforced(tenant: str, reason: str, cause: str) -> Notice:
    text = f"Tenant {tenant} has `claims: enforce`, but that does not hold: {plain(cause, 600)}."
    return Notice("Warning", "ClaimsNotEnforced", text, reason)


def retiring(name: str, claims: int | None) -> str:
    if not claims:
        return f"{quoted(name)} is retiring"
    users = f"{claims:,} claims still use" if claims > 1 else "1 claim still uses"
    return f"{quoted(name)} is retiring: {users} it"
