import contextlib
import ssl
import warnings
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519
from cryptography.x509.oid import ExtendedKeyUsageOID
from hypothesis import given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from syncer import pki
from syncer.kube.errors import OverLimit
from syncer.pki import KeyPair
from syncer.web.renewal import MAX_KEPT, renewed
from tests.support.certificates import CA, certify, for_hosts, key_pem, rsa_key

START = datetime(2030, 1, 1, tzinfo=UTC)
NOW = datetime.now(UTC)
HOST = "a.example"
ROOT = certify("root", CA)
OTHER = certify("other", CA)
FOR_CLIENTS = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
LOCKED = serialization.BestAvailableEncryption(b"password")


def serving(data):
    return KeyPair(data["tls.crt"], data["tls.key"])


def kept(data, part):
    """The pairs that were set aside from `part`.crt and `part`.key."""
    suffixes = {name.partition(".kept-")[2] for name in data if name.startswith(part) and ".kept-" in name}
    return {
        KeyPair(*(data.get(f"{part}.{half}.kept-{suffix}", b"") for half in ("crt", "key")))
        for suffix in suffixes
    }


def test_through_25_years_each_certificate_is_valid_and_was_trusted_before_it_was_served():
    data, bundles = renewed({}, "hook.example", START), set()
    for day in range(0, 25 * 365, 11):
        now, trusted = START + timedelta(days=day), x509.load_pem_x509_certificates(data["ca.crt"])
        data = renewed(data, "hook.example", now)
        certificate = serving(data).certificate
        [issuer] = [authority for authority in trusted if authority.subject == certificate.issuer]
        certificate.verify_directly_issued_by(issuer)
        assert min(certificate.not_valid_after_utc, issuer.not_valid_after_utc) > now + timedelta(days=90)
        assert renewed(data, "hook.example", now) == data
        bundles.add(data["ca.crt"])
    assert len(bundles) > 4
    assert data["ca.crt"].count(b"BEGIN") <= 2
    assert (len(kept(data, "ca")), kept(data, "tls")) == (2, set())  # two authorities have expired


def test_shards_add_their_hosts_and_do_not_undo_each_other():
    first = renewed({}, "a.example", START)
    both = renewed(first, "127.0.0.1", START)
    assert (serving(both).hosts, both["ca.crt"]) == ({"a.example", "127.0.0.1"}, first["ca.crt"])
    assert renewed(both, "a.example", START) == both


def test_a_damaged_serving_pair_is_made_again_under_the_same_authority():
    whole = renewed({}, "a.example", START)
    mended = renewed({**whole, "tls.key": b"damaged"}, "a.example", START)
    assert mended["ca.crt"] == whole["ca.crt"]
    assert mended["tls.crt"] != whole["tls.crt"]


def secret(authority, pair=None):
    data = {"ca.crt": authority.cert, "ca.key": authority.key}
    return data | ({"tls.crt": pair.cert, "tls.key": pair.key} if pair else {})


def handshake(data):
    """Raises unless a client that trusts ca.crt accepts the serving pair for HOST."""
    trusting, serves = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trusting.load_verify_locations(cadata=data["ca.crt"].decode())
    pki.load_into(serves, serving(data))
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trusting.wrap_bio(down, up, server_hostname=HOST)
    for side in (client, serves.wrap_bio(up, down, server_side=True)):
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


def mended(data):
    """The content after renewal, which works and is then left alone; and the reasons that were logged."""
    with capture_logs() as lines:
        result = renewed(data, HOST, NOW)
    handshake(result)
    with capture_logs() as later:
        assert renewed(result, HOST, NOW) == result
    assert later == []
    return result, " ".join(line["reason"] for line in lines)


@pytest.mark.parametrize(
    "authority",
    [
        pytest.param(certify("ca", CA, key=rsa_key()), id="RSA"),
        pytest.param(certify("ca", CA, key=ed25519.Ed25519PrivateKey.generate()), id="Ed25519"),
        pytest.param(certify("ca", CA, x509.SubjectKeyIdentifier(b"any method")), id="own key identifier"),
        pytest.param(KeyPair(ROOT.cert.replace(b"\n", b"\r\n"), ROOT.key.strip()), id="CRLF"),
        pytest.param(KeyPair(OTHER.cert + ROOT.cert, ROOT.key), id="after a stray certificate"),
    ],
)
def test_another_issuers_authority_is_used(authority):
    result, reasons = mended(secret(authority))
    given = x509.load_pem_x509_certificates(authority.cert)[-1]
    assert x509.load_pem_x509_certificates(result["ca.crt"]) == [given]
    assert "it is missing" in reasons
    assert kept(result, "ca") == ({authority} if OTHER.cert in authority.cert else set())


@pytest.mark.parametrize(
    ("authority", "reason"),
    [
        (KeyPair(ROOT.cert, OTHER.key), "its key"),
        (KeyPair(ROOT.cert, b""), "its key"),
        (
            KeyPair(
                ROOT.cert, key_pem(serialization.load_pem_private_key(ROOT.key, None), encryption=LOCKED)
            ),
            "its key",
        ),
        (certify("ca", CA, key=rsa_key(1024)), "too weak"),
        (certify("ca", CA, key=ed448.Ed448PrivateKey.generate()), "unsupported type"),
        (certify("ca", CA, key=ec.generate_private_key(ec.SECP256K1())), "unsupported type"),
        (certify("leaf"), "not a CA"),
        (certify("ca", CA, x509.KeyUsage(True, *[False] * 8)), "not a CA"),
        (certify("ca", CA, FOR_CLIENTS), "not for servers"),
        (certify("ca", CA, x509.NameConstraints([x509.DNSName("b.example")], None)), "name constraints"),
        (certify("ca", CA, start=NOW + timedelta(days=9)), "not valid yet"),
        (certify("ca", CA, start=NOW - timedelta(days=9), days=1), "expired"),
        (KeyPair(ROOT.cert.replace(b"MII", b"AAA", 1), ROOT.key), "well-formed"),
        (KeyPair(b"\xff garbage", b"\0"), "0 PEM certificates"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_authority_that_cannot_sign_is_replaced_and_kept(authority, reason):
    result, reasons = mended(secret(authority))
    assert authority.cert not in result["ca.crt"]
    assert kept(result, "ca") == {authority}
    assert reason in reasons


@pytest.mark.parametrize(
    ("pair", "reason"),
    [
        (certify("no names", signer=ROOT), "does not name"),
        (
            certify("uri", x509.SubjectAlternativeName([x509.UniformResourceIdentifier("a:b")]), signer=ROOT),
            "does not name",
        ),
        (certify("client", for_hosts(HOST), FOR_CLIENTS, signer=ROOT), "not for servers"),
        (certify("early", for_hosts(HOST), signer=ROOT, start=NOW + timedelta(days=9)), "not valid yet"),
        (certify("foreign", for_hosts(HOST), signer=OTHER), "no authority in the Secret signed it"),
        (KeyPair(certify("mixed", for_hosts(HOST), signer=ROOT).cert, OTHER.key), "its key"),
        (KeyPair(b"garbage", b"garbage"), "well-formed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_serving_certificate_that_would_be_refused_is_issued_again(pair, reason):
    result, reasons = mended(secret(ROOT, pair))
    assert (result["ca.crt"], serving(result).hosts) == (ROOT.cert, {HOST})
    assert reason in reasons
    assert (kept(result, "ca"), kept(result, "tls")) == (set(), {pair})


MANY = [certify(f"ca-{number}", CA) for number in range(9)]
OLD_STYLE_LOCKED = key_pem(rsa_key(), serialization.PrivateFormat.TraditionalOpenSSL, encryption=LOCKED)


@pytest.mark.parametrize(
    "authority",
    [
        pytest.param(KeyPair(b"", OTHER.key), id="no certificate"),
        pytest.param(KeyPair(ROOT.cert, ROOT.key + OTHER.key), id="beside one that is used"),
        pytest.param(KeyPair(ROOT.cert, OLD_STYLE_LOCKED + ROOT.key), id="PEM with headers"),
        pytest.param(KeyPair(ROOT.cert + OTHER.key, ROOT.key), id="among the certificates"),
        pytest.param(
            KeyPair(*map(b"".join, zip(*((ca.cert, ca.key) for ca in MANY), strict=True))), id="nine"
        ),
    ],
)
def test_a_key_that_is_passed_over_is_kept(authority):
    assert kept(mended(secret(authority))[0], "ca") == {authority}


def test_at_the_limit_of_kept_pairs_nothing_is_replaced():
    data = renewed({}, HOST, NOW)
    keys = [b"damaged %d" % number for number in range(MAX_KEPT)]
    for key in (*keys, keys[0]):
        data = renewed({**data, "tls.crt": b"", "tls.key": key}, HOST, NOW)
    assert {pair.key for pair in kept(data, "tls")} == set(keys)
    with pytest.raises(OverLimit, match=f"limit of {MAX_KEPT}"):
        renewed({**data, "tls.key": b"one more"}, HOST, NOW)
    assert serving(renewed(data, "b.example", NOW)).hosts == {HOST, "b.example"}


WHOLE = renewed({}, HOST, START)


@settings(max_examples=100)
@given(st.sampled_from(sorted(WHOLE)), st.integers(0, 700), st.sampled_from(b"ABQgw/09-\n\xff"))
def test_no_damaged_byte_raises(name, position, byte):
    damaged = bytearray(WHOLE[name])
    damaged[position % len(damaged)] = byte
    with capture_logs(), warnings.catch_warnings(action="ignore"):  # cryptography warns of odd fields
        result = renewed({**WHOLE, name: bytes(damaged)}, HOST, START)
        assert renewed(result, HOST, START) == result
        assert HOST in serving(result).hosts
