from datetime import UTC, datetime, timedelta

from cryptography import x509

from syncer.pki import KeyPair
from syncer.web.renewal import renewed

START = datetime(2030, 1, 1, tzinfo=UTC)


def serving(data):
    return KeyPair(data["tls.crt"], data["tls.key"])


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
