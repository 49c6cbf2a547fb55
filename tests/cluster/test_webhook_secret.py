"""The daemon starts, and admission works, whoever filled the webhook's Secret."""

import base64

from syncer.web.certificate import SECRET
from tests.support.certificates import CA, certify, rsa_key
from tests.support.objects import CLASSES, SECRETS, WEBHOOKS, storage_class
from tests.support.waiting import eventually


def test_an_rsa_authority_is_used_and_garbage_is_replaced(sup, tenant, start):
    def refuses():
        return tenant.call("POST", f"{CLASSES}?dryRun=All", storage_class("own"))[0] >= 400

    def trusted():
        return base64.b64decode(tenant.items(WEBHOOKS)[0]["webhooks"][0]["clientConfig"]["caBundle"])

    authority = certify("company", CA, key=rsa_key())
    content = {"ca.crt": authority.cert.decode(), "ca.key": authority.key.decode()}
    sup.create(SECRETS, {"metadata": {"name": SECRET}, "stringData": content})
    sup.register(tenant)
    daemon = start(admission=True)
    eventually(refuses)
    assert trusted() == authority.cert
    assert daemon.logs(event="issuing the webhook's certificate")

    sup.patch(SECRETS, SECRET, {"stringData": {"ca.key": "garbage"}})
    eventually(lambda: trusted() != authority.cert and refuses())
    assert daemon.logs(event="dropping an authority from the webhook's Secret")
