"""What an operator reads about an object in super, as Events on it."""

from syncer.rules.classes.retirement import moment
from syncer.rules.objects import ALIAS, PUBLIC, RETIRE_ON
from syncer.rules.text import Notice, plain, quoted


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
    is_stranded: bool = False,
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
    if is_stranded:
        text += (
            " Even with one, none can be resized while the class is deleted, or fails vcluster's selector."
        )
    return Notice("Warning", "WithdrawalPending", text)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
