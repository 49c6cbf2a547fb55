"""Values that every replica can derive from super, and that no tenant can.

The key is the uid of the object that registers the tenant.
"""

import hashlib
import hmac

from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import Json


def _sign(key: str, text: str, length: int) -> str:
    return hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()[:length]


def webhook_token(key: str) -> str:
    return _sign(key, "path", 40)


def signed_manager(key: str, obj: Json, old_version: str) -> str:
    """A field manager by which any replica's webhook recognises one write as ours, even with a stale cache.

    A tenant can read it back, but it is good for no other content and no later version.
    """
    write = f"{STORAGE_CLASS.fingerprint(obj)} {old_version} {STORAGE_CLASS.is_default(obj)}"
    return f"class-syncer-{_sign(key, write, 12)}"


def removal_time(key: str, class_uid: str, remove_after: float) -> str:
    """A signature, which shows that a removal's time is the one that we announced."""
    return _sign(key, f"{class_uid} {int(remove_after)}", 16)
