"""Puts what super's storage says of a counterpart into the tenant's names and words."""

import re

from syncer.rules.claims.counterparts import Report
from syncer.rules.claims.facts import Facts
from syncer.rules.text import plain

_LONGEST = 300
# What the CSI sidecars and gRPC put before the driver's own words.
_WRAPPING = re.compile(
    r'failed to provision volume with StorageClass "[^"]{0,253}": '
    r'|resize volume "[^"]{0,253}" by resizer "[^"]{0,253}" failed: '
    r"|rpc error: code = \w{1,32} desc = "
)
_WORD = re.compile(r"\w+(?:[.-]+\w+)*")
_ACCESS_MODES = {
    "SINGLE_NODE_WRITER": "ReadWriteOnce",
    "SINGLE_NODE_MULTI_WRITER": "ReadWriteOnce",
    "SINGLE_NODE_SINGLE_WRITER": "ReadWriteOncePod",
    "MULTI_NODE_READER_ONLY": "ReadOnlyMany",
    "MULTI_NODE_MULTI_WRITER": "ReadWriteMany",
}


def excerpt(facts: Facts, report: Report) -> str:
    claim, counterpart = facts.claim, facts.counterpart
    namespace, _, name = facts.key.partition("/")
    super_namespace, _, super_name = counterpart.key.partition("/")
    names = {**_ACCESS_MODES, super_name: name, counterpart.class_name or "": facts.name or "(default)"}
    if claim.source:
        names[counterpart.source_name] = claim.source.name
    # A platform that renames the claim gives the objects beside it the same ending.
    ending = super_name.removeprefix(name) if super_name.startswith(name) else ""

    def translate(word: re.Match[str]) -> str:
        text = word.string
        # Super's namespace may be an everyday word, so it is replaced only where it reads as a name.
        is_name = text.startswith(("/", '"', '\\"'), word.end()) or text.endswith(
            "namespace ", 0, word.start()
        )
        if word[0] == super_namespace and is_name:
            return namespace
        return names.get(word[0], word[0].removesuffix(ending))

    text = _WORD.sub(translate, _WRAPPING.sub("", report.message))
    return plain(" ".join(text.split()), _LONGEST).rstrip(". ") or report.reason
