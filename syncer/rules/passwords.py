"""Spotting a password in a class, which every tenant that is offered the class can read."""

import re

from syncer.rules.objects import Json

_PASSWORD = re.compile(r"pass(?:word|wd|phrase)?(?:base|b)?$|pwd$|secretaccesskey$|clientsecret$")
_CREDENTIAL = re.compile(r"token$|(?:api|access|account|admin|private|secret|user|auth|encryption)key$")
_NAMES_A_KEY = re.compile(r"(?:password|token|user|username)secretkey$")  # an entry in a Secret
_EMBEDDED = re.compile(
    r"[,; ](?:password|passwd|pwd|accountkey)=[^,; ]|^(?:password|accountkey)=[^,; ]", re.IGNORECASE
)
# A file, or a key in a key management service.
_PATH = re.compile(r"/[-\w.]+(?:/[-\w.]+)+|projects/.*|arn:.*")
_SECRET_NAME = re.compile(r"[a-z0-9${}][-a-z0-9.${}/]*")  # with the templates that CSI drivers expand
_URL_WITH_PASSWORD = re.compile(r"://[^/@:\s]{0,256}:[^/@\s]{1,256}@")
_MOSTLY_NAMES = ("secret", "credential", "credentials")  # most drivers mean the name of a Secret or a file
_NO_VALUE = ("", "true", "false", "yes", "no", "none")


def suspects(storage_class: Json) -> list[str]:
    """The places that seem to hold one. Their values must never be quoted."""
    options = (str(option).partition("=")[::2] for option in storage_class.get("mountOptions") or ())
    places = [("parameter", (storage_class.get("parameters") or {}).items()), ("mount option", options)]
    return [f"{place} {key}" for place, pairs in places for key, value in pairs if _is_password(key, value)]


def _is_password(key: str, value: str) -> bool:
    word = re.sub(r"[^a-z]", "", key[-64:].lower())
    if _URL_WITH_PASSWORD.search(value) or _EMBEDDED.search(value):
        return True
    if value.strip().lower() in _NO_VALUE or value.startswith("${") or _NAMES_A_KEY.search(word):
        return False
    if _PASSWORD.search(word):
        return not word.endswith("bypass")
    if _PATH.fullmatch(value[:512]) or (value.startswith("/") and word.endswith(_MOSTLY_NAMES)):
        return False
    if word.endswith(_MOSTLY_NAMES):
        return not _SECRET_NAME.fullmatch(value)
    return _CREDENTIAL.search(word) is not None
