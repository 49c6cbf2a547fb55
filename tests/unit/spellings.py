"""Values as people type them, for the daemon and for the chart's schema alike."""

DURATIONS = {
    "0": 0,
    "500MS": 0.5,
    "5min": 300,
    "5 Minutes": 300,
    "90 secs": 90,
    "1M30S": 90,
    "1h 30m": 5400,
    "1H30M": 5400,
    "1.5 hrs": 5400,
    "1 hour and 30 minutes": 5400,
    "1 day, 12 hours": 129600,
    "7 days": 604800,
    "7\N{NO-BREAK SPACE}D": 604800,
    "2w": 1209600,
    " 2 weeks ": 1209600,
}
BAD_DURATIONS = {
    "1M": "minutes or months",
    "1 M 2d": "minutes or months",
    "1mo": "differ in length",
    "2 Years": "differ in length",
    "300": "no unit",
    "1h30": "no unit",
    "1:30": "not a duration",
    "1,5h": "not a duration",
    "1 5m": "not a duration",
    "5 mn": "not a duration",
    "-5s": "not a duration",
    "": "not a duration",
}

# Each with the same moment in RFC 3339.
MOMENTS = {
    **dict.fromkeys(
        [
            *("2027-01-05", " 2027-01-05\n", "2027-1-5", "2027/01/05", "2027.01.05", "20270105"),
            *("5 January 2027", "05-JAN-2027", "5. Jan. 2027", "5th of January, 2027", "2027-Jan-05"),
            *("Jan 5, 2027", "january 5th 2027", "Tuesday, January 5, 2027"),
        ],
        "2027-01-05T00:00:00Z",
    ),
    **dict.fromkeys(
        [
            *("2027-01-05T09:00Z", "2027-01-05t09:00:00z", "2027-1-5 9:00 UTC", "2027-01-05T10:00+01"),
            *("2027-01-05 10:00:00+01:00", "2027-01-05 03:30:00 -0530", "2027-01-05 4:00:00 -5"),
            *("Tue, 05 Jan 2027 09:00:00 GMT", "2027-01-05 09:00:00 +0000 UTC"),
        ],
        "2027-01-05T09:00:00Z",
    ),
    **dict.fromkeys(["25/09/2027", "9/25/2027", "25.09.2027", "Sept 25 2027"], "2027-09-25T00:00:00Z"),
    "05/05/2027": "2027-05-05T00:00:00Z",
    "2027-01-05T00:00:01.500000000Z": "2027-01-05T00:00:01.5Z",
}
BAD_MOMENTS = {
    "01/05/2027": "day or the month",
    "1.5.2027 09:00Z": "day or the month",
    "27-01-05": "four digits",
    "2027-01-05T09:00:00": "no time zone",
    "2027-01-05 09:00 CST": "not a date",
    "2027-01-05T09:00+01:75": "not a date",
    "January 2027": "not a date",
    "5 Janvier 2027": "not a date",
    "1799107200": "not a date",
    "soon": "not a date",
    "": "not a date",
}

PATTERNS = [
    *(("names", text) for text in ("nfs", "*", "?", "local-*", "*.fast", "nfs.*", "nfs-[0-9]", "[Nn]fs")),
    *(("provisioners", text) for text in ("s3.*", "kubernetes.io/*", "*/nfs", "Example.com/My_NFS")),
    *(("dropMetadata", text) for text in ("finance.*", "*.example.com/*", "costCenter")),
    *(("tenants", text) for text in ("*", "team-*", "*-dev", "*/de?", "a/b.c", "*.c", "a*b*")),
]
# The last is what was probably meant.
BAD_PATTERNS = [
    ("names", "NFS", "nfs"),
    ("names", "nfs, smb", "[nfs, smb]"),
    ("names", "[nfs, smb]", "[nfs, smb]"),
    ("names", "^(nfs|smb)$", "[nfs, smb]"),
    ("names", "^nfs$", "nfs"),
    ("names", "^local-.*", "local-*"),
    ("names", ".*", "*"),
    ("names", "local-", "local-*"),
    ("names", "local_path", "local-path"),
    ("names", "example.com/nfs", None),
    ("names", "", None),
    ("provisioners", r"s3\.csi\..+", "s3.csi.*"),
    ("provisioners", "a/b/c", None),
    ("dropMetadata", "example.com/", "example.com/*"),
    ("dropMetadata", "^costCenter$", "costCenter"),
    ("dropMetadata", "tier=gold", None),
    ("tenants", "blue", "*/blue"),
    ("tenants", "Team-Blue/blue", "team-blue/blue"),
    ("tenants", "team-blue/", "team-blue/*"),
    ("tenants", "team-blue/.*", "team-blue/*"),
    ("tenants", "team.blue/*", None),
    ("tenants", "a/b,a/c", "[a/b, a/c]"),
]

SINGLE_VALUES = """
sources: vcluster
kinds: PriorityClass
dropMetadata: example.com/*
policies:
  namespaceSelector: {matchExpressions: {key: env, operator: In, values: dev}}
  keep: {names: nfs, provisioners: s3.*}
  claims: enforce
exceptions: {tenants: a/b, offer: gold}
"""
LISTS_OF_ONE = """
sources: [vcluster]
kinds: [PriorityClass]
dropMetadata: [example.com/*]
policies:
  - namespaceSelector: {matchExpressions: [{key: env, operator: In, values: [dev]}]}
    keep: {names: [nfs], provisioners: [s3.*]}
    claims: enforce
exceptions: [{tenants: [a/b], offer: [gold]}]
"""


def with_patterns(key, patterns):
    if key == "dropMetadata":
        return {key: patterns}
    return {
        "exceptions": [{key: patterns} if key == "tenants" else {"tenants": ["*"], "keep": {key: patterns}}]
    }
