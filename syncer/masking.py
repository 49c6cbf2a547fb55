"""Finding credentials in text, by their name (`password=x`) or by their shape (a private key).

A reference to a Secret, a key id, a path or a template is no credential. Time is linear in the text.
"""

import base64
import functools
import re
from collections.abc import Iterator
from enum import Enum, auto

_LONGEST_NAME = 64  # only this many characters at the end of a name are matched


class _Holds(Enum):
    """What a name says of its value."""

    PASSWORD = auto()
    KEY = auto()  # or a token
    SECRET_NAME = auto()  # the name of a Secret for most drivers; some take the credential itself


# These match the end of a name, in lower case and without punctuation. The first match counts.
_NAMES = (
    (None, r"checksum.*|(?:by|com|multi|proxy)pass|(?:password|token|user|username|existing)secretkey"),
    (_Holds.PASSWORD, r"pass(?:word|wd|phrase|code)?|passwordin|pwd"),
    (
        _Holds.KEY,
        r"token|psk|(?:client|chap|api|app|ak|accesskey|shared)secret|(?:api|access|account|admin|app|auth"
        r"|client|crypto|encryption|license|master|private|sas|secret|shared|storage|tls|user)key",
    ),
    (_Holds.SECRET_NAME, r"secret|credentials?"),
)
_ENCODING = r"(?:base64|b64|hex|value|data|string|plain(?:text)?|\d{1,3})?"
_ENDINGS = [(holds, re.compile(f"(?:{ending}){_ENCODING}$")) for holds, ending in _NAMES]

_SETTING = re.compile(
    r"(?i)|[01]|true|false|yes|no|on|off|none|null|nil|auto|(?:en|dis)abled|required|optional"
)
_TEMPLATE = r"\$\{[^{}]{0,256}+\}|\$\([^()]{0,256}+\)|\{\{[^{}]{0,256}+\}\}|<[^<>]{0,64}+>"
_REFERENCE = re.compile(
    rf"""(?:(?:{_TEMPLATE})[-_./:]?)++ | \$[A-Z_]++ | \*++ | x{{3,}}+ | X{{3,}}+ | \[?(?i:redacted)\]?
    | (?:[.~]?/[a-z][-a-z0-9_.]*+|[.~])(?:/[-\w.${{}}]++)++  # a file
    | (?:arn:|crn:|ocid1\.|projects/|alias/|secret/|vault:|env:|file:|https?://)[-\w.:/\#]++
    | A[KS]IA[A-Z0-9]{{16}}  # the id of an AWS key""",
    re.VERBOSE,
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SECRET_NAME = re.compile(rf"(?:[-a-z0-9._/]|{_TEMPLATE})++")
_RANDOM = re.compile(r"(?<![a-z0-9])(?=[a-z]*+[0-9])[a-z0-9]{24}")
_USUAL_ENTRIES = ("password", "token", "key", "secretkey", "tls.key")  # of a Secret

# In each, the one group that matches is the credential.
_SHAPES = re.compile(
    r"""-----BEGIN[ A-Z]{0,20}\ PRIVATE\ KEY[ A-Z]{0,6}-----(?:\s|\\+[nr])*+(\w(?:[^-]|-(?!----))*+)
    | //[^\s/:"'\[]{0,256}+:(?!/|\d{1,5}[/?,;])  # in a URL, where it is no port, path or image digest
        ((?:[^\s"@]{1,256}+)(?:@[^\s"@,;]{0,64}+(?=@)){0,8}+)@(?!sha256:)
    | //((?=[A-Za-z_]{0,64}+\d)\w{32,256}+)@
    | :([^\s:@]{1,256}+)@tcp\(  # MySQL's address in Go
    | (?:\s-u|--user)[ =][\w.@]{1,64}+:(?!\d+\b)([^\s"']++)  # curl
    | (?:\s-U\ |\buser(?:name)?=)[\w.@\\/-]{1,64}+%(?![0-9A-F]{2})([^\s,"']++)  # SMB
    | (?:[?&;]|\\u0026)(?:sig|(?:X-Amz-|X-Goog-)?Signature)=([\w%+/=-]{8,}+)  # a signed URL
    | (?i:authorization[\\"':= \[]{1,8}(?:basic|bearer|token|negotiate))\ ([\w.~+/=-]++)
    | \b[Bb]earer\ ((?=[A-Za-z._-]{0,20}+[0-9]|[\w.-]{24})[\w.~+/=-]{6,}+)
    | (?:\bBasic\ |"auth\\?":\ ?\\?")(?P<login>[A-Za-z0-9+/]{4,}+={0,2})
    | <(?i:password)>([^<>\s]{1,256}+)</
    | (?<![\w-])(eyJ[\w-]{8,}+\.eyJ[\w-]++\.[\w-]*+)  # a JSON Web Token
    | \b(AQ[A-D][A-Za-z0-9+/]{35}==)  # a Ceph key
    | \b((?:gh[pousr]_|glpat-|hvs\.|xox[bp]-)[\w-]{20,}+)""",
    re.VERBOSE,
)
# The end of what may be a credential's name, and what joins it to a value.
_ASSIGNMENT = re.compile(
    r"""(?P<name>(?:pass|pwd|psk|secret|token|key|credential)[\w-]{0,16}+)
    (?: (?P<pair> [\\"']{0,4},?\s{1,64}+[\\"']{0,4}value[\\"']{0,4}:\ ? | \\{0,3}",\\{0,3}"value\\{0,3}":
                | \ (?:-v|--value)[ =] )
      | (?P<json> [\\"']{1,8}\s{0,8}(?::|=>?)\s{0,8}(?=[\\"'\d]) )
      | (?P<equals> =(?!\s) | \ {1,8}=\ {1,8} )
      | (?P<colon> :(?=\S) )
      | (?P<prose> :[ \t]++ | \ is:?\  )
      | (?P<space> \ ++(?!-) | \\?",\ ?(?=\\?") ) )""",
    re.VERBOSE | re.IGNORECASE,
)
_NAME_BACKWARDS = re.compile(r"[\w./-]*")
# The one group that matches is the value. Without quotes it ends at a space or the next option, unless
# what follows shows that the space was part of it.
_WORD = r"""(?:(?![,;&][\w.-]{1,64}+=|[\\"']{1,8}+(?:[\s,:)\]}]|$))\S)++"""
_MORE = r"(?:\ [^\s=:,;\[\]{}]{1,64}+){1,8}?"
_QUOTED = rf"""(?: \\++"((?:[^\\]|\\++(?!"))*+) | "((?:[^"\\]|\\.?)*+) | '([^']*+)
    | ((?:{_TEMPLATE})(?![^\s,;"']) | \[[\d\ ]++\]) )"""
_VALUE = re.compile(rf"{_QUOTED} | (?P<bare>{_WORD}(?:{_MORE}(?=;|,[\w.-]{{1,64}}+=))?)", re.VERBOSE)
_GO_VALUE = re.compile(
    rf"{_QUOTED} | (?P<bare>{_WORD}(?:(?<![\]}}]){_MORE}(?=[\]}}]|\ \w{{1,64}}+:))?)", re.VERBOSE
)
_SENTENCE = re.compile(r"[A-Za-z][a-z']*+[:,]? +[^\s=]++(?!=)|[A-Za-z]++: ")
_ERROR_TEXT = re.compile(
    r"(?i)(?:is|not?|must|cannot|unable|failed|error|invalid|incorrect|missing|empty|expired|wrong|access"
    r"|permission|authentication|connection|context|rpc|secrets?|flag|the)\b"
)


def masked(text: str) -> str:
    """The text with *** for each credential. Truncate only afterwards: half a URL is not recognised."""
    pieces, done = [], 0
    for start, end in sorted(_credentials(text, if_in_doubt=True)):
        if start >= done:
            pieces += [text[done:start], "***"]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def has_credential(text: str) -> bool:
    return any(_credentials(text))


def is_credential(name: str, value: str) -> bool:
    """Whether the whole value is a credential, given the name of its parameter."""
    holds = _holds(name)
    if holds is None or _SETTING.fullmatch(value) or _REFERENCE.fullmatch(value):
        return False
    word = _squashed(name)
    if holds is _Holds.SECRET_NAME:
        if _SECRET_NAME.fullmatch(value):
            return _RANDOM.search(value) is not None
        is_method = "credential" in word and value.isalpha()  # such as WorkloadIdentity
        return not (is_method or " " in value or value.startswith(("/", "{", "[")))
    if word.endswith("encryptionkey"):
        return not _UUID.fullmatch(value)
    return not (word.endswith("secretkey") and value.lower() in _USUAL_ENTRIES)


def names_password(name: str) -> bool:
    return _holds(name) is _Holds.PASSWORD


def _squashed(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name[-_LONGEST_NAME:].lower())


def _holds(name: str) -> _Holds | None:
    return _holds_by_ending(name[-_LONGEST_NAME:])


@functools.lru_cache(maxsize=1024)
def _holds_by_ending(name: str) -> _Holds | None:
    word = _squashed(name)
    return next((holds for holds, ending in _ENDINGS if ending.search(word)), None)


def _credentials(text: str, *, if_in_doubt: bool = False) -> Iterator[tuple[int, int]]:
    """The span of each. `if_in_doubt` is for masking, where a false positive only hides a word."""
    yield from _by_shape(text)
    yield from _by_name(text, if_in_doubt)


def _by_shape(text: str) -> Iterator[tuple[int, int]]:
    for shape in _SHAPES.finditer(text):
        group = shape.lastindex or 0
        if not _REFERENCE.fullmatch(shape[group]) and (not shape["login"] or _is_login(shape["login"])):
            yield shape.span(group)


def _by_name(text: str, if_in_doubt: bool) -> Iterator[tuple[int, int]]:
    position = 0
    while assignment := _ASSIGNMENT.search(text, position):
        position = assignment.end("name")
        name = _NAME_BACKWARDS.findall(text[max(position - _LONGEST_NAME, 0) : position][::-1])[0][::-1]
        syntax = _GO_VALUE if assignment["colon"] else _VALUE
        if not _takes_a_value(name, assignment) or not (value := syntax.match(text, assignment.end())):
            continue
        start, end = value.span(value.lastindex or 0)
        if bare := value["bare"]:
            if (assignment["prose"] or assignment["space"]) and _is_prose(name, assignment, if_in_doubt):
                continue
            end = start + len(bare.rstrip(".,:;)]}") or bare)
            # The value may end in the next name. Searching all of it again would take quadratic time.
            position = max(start, start + len(bare.partition(" ")[0]) - _LONGEST_NAME // 2)
        if _is_assigned(name, text[start:end], bool(bare and assignment["equals"]), if_in_doubt):
            yield start, end


def _takes_a_value(name: str, assignment: re.Match[str]) -> bool:
    holds, text, end = _holds(name), assignment.string, assignment.end()
    if holds is None or (holds is not _Holds.PASSWORD and text.startswith(("{", "&{", "map["), end)):
        return False
    if not assignment["space"] or name.startswith("--"):
        return True
    # After a mere space, `password "x"` is a password, and `secret "x"` is a name.
    is_quoted = assignment["space"] == " " and text.startswith(('"', "'", '\\"'), end)
    return is_quoted and name.lower() in ("password", "passphrase", "token")


def _is_prose(name: str, assignment: re.Match[str], if_in_doubt: bool) -> bool:
    """Whether a sentence follows the name, as in "cannot get a token: context deadline exceeded"."""
    rest = assignment.string[assignment.end() : assignment.end() + 128]
    if assignment["space"]:
        return bool(_SENTENCE.match(rest) and _ERROR_TEXT.match(rest))
    if assignment["prose"].startswith(" is"):
        return not re.match(r"\S*\d", rest)
    if if_in_doubt and names_password(name) and not _ERROR_TEXT.match(rest):
        return False
    return _SENTENCE.match(rest) is not None


def _is_assigned(name: str, value: str, is_option: bool, if_in_doubt: bool) -> bool:
    if if_in_doubt and names_password(name):
        return not _SETTING.fullmatch(value)
    # Ceph's mount option `secret` is the key itself.
    return is_credential("password" if is_option and name == "secret" else name, value)


def _is_login(encoded: str) -> bool:
    """Whether it is user:password in base64."""
    return len(encoded) % 4 == 0 and re.fullmatch(rb"[ -9;-~]*:[ -~]+", base64.b64decode(encoded)) is not None
