"""What an operator reads, as Events in super."""

from syncer.rules.messages.retirement import moment
from syncer.rules.messages.text import Notice, plain, quoted
from syncer.rules.objects import ALIAS, ALIAS_FINGERPRINT, ALIAS_OF, PUBLIC, RETIRE_ON

_NEXT_STEP = {
    "invalid": "Nothing is synced there until that is mended.",
    "unauthorized": "Renew its kubeconfig, or grant the missing permission.",
    "unreachable": "It catches up by itself when its apiserver answers again.",
}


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


def _advice(platform_advice: str) -> str:
    return platform_advice or (
        "If the tenant's platform has a class sync of its own, such as vcluster's "
        "sync.fromHost.storageClasses, turn it off or give it a selector on the public label."
    )


def contested(tenant: str, kind: str, name: str, platform_advice: str) -> Notice:
    text = (
        f"Something in tenant {tenant} keeps undoing the work on {kind} {quoted(name)}, so it has slowed "
        f"down. {_advice(platform_advice)} Otherwise look for an operator in the tenant that needs `keep`, "
        "or one apiserver that is registered twice."
    )
    return Notice("Warning", "Contested", text)


def copied_by_another(tenant: str, name: str, platform_advice: str) -> Notice:
    text = (
        f"Something keeps copying classes of the super cluster that are not offered, such as {quoted(name)}, "
        f"into tenant {tenant}. They are refused. {_advice(platform_advice)}"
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


def alias_refused(alias: str, why: str) -> Notice:
    text = f"The alias {quoted(alias)} cannot be kept: {plain(why, 400)}. The class itself is not affected."
    return Notice("Warning", "AliasRefused", text, alias + why)


def stray_twin_marks(name: str) -> Notice:
    text = (
        f"StorageClass {quoted(name)} has the marks of an alias's twin, but class-syncer did not make it, "
        f"and leaves it alone. Remove its label {ALIAS}, and its annotations {ALIAS_OF} and "
        f"{ALIAS_FINGERPRINT}."
    )
    return Notice("Warning", "PublishWarning", text, "twin marks")


def twin_in_use(name: str) -> Notice:
    text = (
        f"The alias {quoted(name)} has ended. Its StorageClass stays, unpublished, while a claim in this "
        "cluster names it, and goes after the last one."
    )
    return Notice("Normal", "AliasKept", text)


def twin_kept(name: str, why: str) -> Notice:
    text = (
        f"The alias {quoted(name)} has ended. Its StorageClass stays, unpublished, because "
        f"{plain(why, 400)}. Delete it once no claim names it, or remove its label {ALIAS} to make it yours."
    )
    return Notice("Warning", "AliasKept", text, why)


def withdrawal_held(tenant: str, policy: str) -> Notice:
    under = f" under policy {quoted(policy)}" if policy else ""
    text = (
        f"Tenant {tenant} is offered no class{under}, so its copies stay. If that is a slip, mend the "
        "classSelector, the public label or retire-on. If it is meant, set withdrawal: prompt for it."
    )
    return Notice("Warning", "WithdrawalHeld", text)


def withdrawal_pending(
    name: str,
    due: float,
    *,
    tenants: int,
    claims: int,
    unread: int,
    is_published: bool,
    is_past_its_date: bool,
    is_safe: bool,
) -> Notice:
    if is_past_its_date:
        why, cure = "is past its retire-on date", f"change or remove its annotation {RETIRE_ON}"
    elif is_published:
        why, cure = "is no longer offered to some tenants", "mend their policy or its labels"
    else:
        why, cure = "is no longer published", f"give it the label {PUBLIC}=true again"
    text = (
        f"StorageClass {quoted(name)} {why}, and its copies in "
        f"{_counted(tenants, 'tenant')} go at {moment(due)}. If that is not meant, {cure}. "
        f"It is used by {_counted(claims, 'claim')}"
        + (f", not counting {_counted(unread, 'tenant')} whose claims cannot be read" if unread else "")
        + ("; a copy in use retires instead." if is_safe else "; without a copy, a claim cannot be resized.")
    )
    return Notice("Warning", "WithdrawalPending", text)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def publish_warning(kind: str, name: str, why: str) -> Notice:
    return Notice(
        "Warning", "PublishWarning", f"{kind} {quoted(name)} is published, but {plain(why, 600)}.", why
    )


def not_published(kind: str, name: str, why: str) -> Notice:
    return Notice(
        "Warning", "NotPublished", f"{kind} {quoted(name)} is not published to tenants: {why}.", why
    )
