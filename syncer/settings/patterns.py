"""Which patterns can match anything: those that are a valid name, if each wildcard counts as a letter.

The regular expressions also go into the chart's schema.
"""

import re

_LETTERS = r"(?:[a-z0-9*?]|\[[^\[\] ]+\])+"
CLASS_PATTERN = rf"{_LETTERS}(?:(?:-+|\.){_LETTERS})*"
# Kubernetes holds provisioners and annotation keys to the rule for label keys, but in any letter case.
KEY_PATTERN = rf"(?i:(?:{CLASS_PATTERN}/)?{_LETTERS}(?:[-_.]+{_LETTERS})*)"

_NAMESPACE = r"[a-z0-9*?]+(?:-+[a-z0-9*?]+)*"
_NAME = rf"{_NAMESPACE}(?:\.{_NAMESPACE})*"
# In the second form, the first * covers the slash.
TENANT_PATTERN = rf"{_NAMESPACE}/{_NAME}|(?:[a-z0-9?][-a-z0-9?]*)?\*(?:(?:-+|\.)?{_NAME})?"

LONGEST_PATTERN = 512
_REPAIRS = {
    r"(?<!\\)\.[*+]": "*",  # a regular expression's wildcard
    r"[\\^$(){}]|^\[|\]$": "",
    r"(?<=[-./])$": "*",  # a prefix
}


def meant(text: str, valid: str) -> str | None:
    """The pattern, or list of patterns, that the writer of `text` probably had in mind."""
    for slip, repair in _REPAIRS.items():
        text = re.sub(slip, repair, text)
    found = []
    for word in re.findall(r"[^\s,;|]+", text):
        guesses = (word, word.lower(), word.lower().replace("_", "-"), f"*/{word.lower()}")
        if not (guess := next((each for each in guesses if re.fullmatch(valid, each, re.ASCII)), None)):
            return None
        found.append(guess)
    return f"[{', '.join(found)}]" if len(found) > 1 else next(iter(found), None)
