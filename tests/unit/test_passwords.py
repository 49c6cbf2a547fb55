"""What is taken for a credential: in a published object, and in text from super."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncer.masking import masked
from syncer.rules.claims.counterparts import Report
from syncer.rules.classes.passwords import suspects
from tests.support.objects import crd, storage_class

CEPH_KEY = "AQB" + "hunter2" * 5 + "=="
PRIVATE_KEY = "-----BEGIN RSA PRIVATE KEY-----\nhunter2\nhunter2\n-----END RSA PRIVATE KEY-----"
LOGIN = base64.b64encode(b"svc:hunter2").decode()
UUID = "0a1b2c3d-0000-4000-8000-0123456789ab"

CREDENTIALS = [
    ("password", "x"),
    ("password", "password"),
    ("password2", "hunter2"),
    ("adminPassword", "/hunter2"),
    ("password_base64", "hunter2"),
    ("DB_PASS", "hunter2"),
    ("luksPassphrase", "hunter2 and more"),
    ("restuserkey", "hunter2"),
    ("api_token", "hunter2"),
    ("apiKey", UUID),
    ("sasToken", "hunter2"),
    ("secretAccessKey", "/Hunter2/abc/def"),
    ("secret-key", "hunter2"),
    ("akSecret", "hunter2"),
    ("chapSecret", "hunter2"),
    ("client_secret", "hunter2"),
    ("adminKey", "hunter2"),
    ("azurestorageaccountkey", "hunter2"),
    ("encryptionKey", "hunter2"),
    ("CRYPTO_KEY_VALUE", "hunter2"),
    ("tls.key", "hunter2"),
    ("node.session.auth.password_in", "hunter2"),
    ("secret", "Hunter2~"),
    ("secret", "hunter2" * 4),
    ("credentials", "admin:hunter2"),
    ("key", CEPH_KEY),
    ("tls", PRIVATE_KEY),
    ("endpoint", "https://admin:hunter2@array.example.com"),
    ("metaurl", "redis://:hunter2@redis:6379/1"),
    ("source", "//svc:hunter2@files/share"),
    ("username", "a,password=hunter2"),
    ("options", "username=svc%hunter2"),
    ("options", "--memory-limit 1000 --password hunter2"),
    ("options", "name=admin,secret=hunter2"),
    ("connectionString", "AccountName=a;AccountKey=hunter2;"),
    ("container", "https://a.blob.example.com/c?sv=2024&sig=hunter2hunter2"),
    ("config", '{"user": "svc", "password": "hunter2"}'),
    ("config", json.dumps({"inner": json.dumps({"password": "hunter2"})})),
    ("config", '[{"name": "DB_PASSWORD", "value": "hunter2"}]'),
    ("config", "user: svc\npassword: hunter2\n"),
    ("config", "[remote]\nsecret_access_key = hunter2\n"),
    ("config", json.dumps({"auths": {"registry": {"auth": LOGIN}}})),
    ("headers", "Authorization: Bearer hunter2"),
    ("note", "The admin password is hunter2, for now"),
]
HARMLESS = [
    ("csi.storage.k8s.io/provisioner-secret-name", "ceph"),
    ("csi.storage.k8s.io/node-stage-secret-name", "smb-password"),
    ("csi.storage.k8s.io/node-stage-secret-namespace", "${pvc.namespace}"),
    ("csiProvisionerSecretName", "array"),
    ("nodePublishSecret", "${pvc.annotations['a/b']}"),
    ("adminSecretName", "ceph"),
    ("restsecretnamespace", "default"),
    ("secretRef", "ceph"),
    ("passwordSecret", "array-login"),
    ("passwordSecretKey", "pw"),
    ("secretKey", "password"),
    ("cert-manager.io/inject-ca-from-secret", "certs/ca"),
    ("checksum/secret", "0f" * 32),
    ("credentials", "my-secret"),
    ("credentials", "/etc/smb.cred"),
    ("credentials", "WorkloadIdentity"),
    ("secretfile", "/etc/ceph/admin.secret"),
    ("passwd_file", "/etc/passwd-s3fs"),
    ("privateKey", "/etc/ssl/a.key"),
    ("password", "/run/secrets/smb"),
    ("kmsKeyId", "arn:aws:kms:eu-west-1:1:key/a"),
    ("disk-encryption-kms-key", "projects/a/locations/b/keyRings/c/cryptoKeys/d"),
    ("disk-encryption-key", "projects/a/cryptoKeys/b"),
    ("encryptionKey", "crn:v1:bluemix:public:kms:us-south:a/1:2:key:3"),
    ("encryptionKey", UUID),
    ("encryptionKey", ""),
    ("encryptionKMSID", "user-secret-metadata"),
    ("encryptionPassphrase", "vault:secret/data/luks#key"),
    ("accessKeyId", "AKIA" + "A" * 16),
    ("keyVaultURL", "https://vault.example.com/"),
    ("keyVaultSecretName", "account-key"),
    ("storeAccountKey", "false"),
    ("allowSharedKeyAccess", "true"),
    ("chapAuthSession", "true"),
    ("AzureStorageAuthType", "MSI"),
    ("cacheBypass", "reads"),
    ("sec", "krb5p"),
    ("tagSpecification_1", "key={{ .PVCName }}"),
    ("password", ""),
    ("password", "${SMB_PASSWORD}"),
    ("password", "{{ .Values.password }}"),
    ("token", "<your token>"),
    ("endpoint", "https://svc:${PASSWORD}@array.example.com"),
    ("endpoint", "https://array.example.com:8443/users/a@example.com"),
    ("endpoint", "nfs://files:/pool/data@snapshot"),
    ("image", "docker://busybox:1.36@sha256:0f"),
    ("config", '{"secretName": "array", "passwordKey": "password", "token": ""}'),
    ("note", "Needs a password: ask the storage team"),
    ("note", "Basic StorageClass. The password is in a Secret, and so is the bearer token."),
]


def everywhere(key, value):
    yield storage_class("a", parameters={key: value})
    yield storage_class("a", annotations={key: value})
    yield storage_class("a", mountOptions=["vers=3.0", f"{key}={value}"])
    yield crd("a.io", "A", "as", schema={"properties": {key: {"type": "string", "default": value}}})
    yield crd("a.io", "A", "as", schema={"example": {"spec": [{key: value}]}})
    yield crd("a.io", "A", "as", schema={"default": {"env": [{"name": key, "value": value}]}})


@pytest.mark.parametrize(("key", "value"), CREDENTIALS)
def test_a_credential_is_found_wherever_it_is_and_never_quoted(key, value):
    for obj in everywhere(key, value):
        [place] = suspects(obj)
        assert "hunter2" not in place.lower()


@pytest.mark.parametrize(("key", "value"), HARMLESS)
def test_a_reference_a_key_id_a_path_or_a_template_is_no_credential(key, value):
    for obj in everywhere(key, value):
        assert suspects(obj) == []


@pytest.mark.parametrize(
    ("fields", "places"),
    [
        ({"parameters": {"password": "x", "user": "y"}}, ["parameters.password"]),
        ({"parameters": {"password=hunter2": "x"}}, ["parameters.*"]),
        ({"parameters": {"secret": "ceph-admin"}}, []),
        ({"parameters": {"secret_name": "volumes", "secret_key": "first"}}, []),
        ({"parameters": {"a/provisioner-secret-name": "s3", "secretKey": "x"}}, ["parameters.secretKey"]),
        ({"mountOptions": ["ro", "pass=x"]}, ["mountOptions[1]"]),
        ({"mountOptions": ["--password", "x"]}, ["mountOptions[1]"]),
        ({"labels": {"example.com/password": "x"}}, ["metadata.labels.example.com/password"]),
        ({"description": "Log in with password: hunter2"}, ["description"]),
        ({"spec": {"tokenRequests": [{"audience": "vault"}], "requiresRepublish": True}}, []),
        ({"spec": {"parameters": {"kind": "Secret", "name": "password"}}}, []),
    ],
)
def test_places_are_named(fields, places):
    assert suspects(storage_class("a", **fields)) == places


def test_a_schema_may_describe_passwords():
    password = {"type": "string", "format": "password", "description": "As in redis://me:hunter2@host"}
    properties = {
        "password": password,
        "default": password,
        "properties": {"properties": {"default": password}},
    }
    assert suspects(crd("a.io", "A", "as", schema={"required": ["password"], "properties": properties})) == []


def test_any_depth_is_searched_and_the_answer_is_short():
    value = {"password": 123456}
    for _ in range(20_000):
        value = {"next": [value], "password": "x"}
    places = suspects({"spec": value})
    assert len(places) == 5
    assert all(place.endswith(".password") and len(place) < 200 for place in places)


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        ("mount -t cifs -o username=svc,password={} //files/share /mnt: exit status 32", "x"),
        ("-o password={},vers=3.0 failed", "a,,b;c"),
        ("-o password={},vers=3.0 failed", "two words"),
        ("-o password={} failed", "$ECRET"),
        ("-o name=admin,secret={},mds_namespace=a", "hunter2"),
        ("args: [-o pass={}] failed", "hunter2"),
        ("login --password {} --verbose", "swordfish"),
        ("login --api-key={} failed", "hunter2"),
        ('["login", "--password", "{}"]', "hunter2"),
        ("iscsiadm -n node.session.auth.password -v {} failed", "hunter2"),
        ("curl -u svc:{} https://array", "hunter2"),
        ("smbclient -U svc%{} failed", "hunter2"),
        ('password="{}" was refused', r"two \" words"),
        ("password='{}' was refused", "two words"),
        ('invalid password "{}" for svc', "two words"),
        ("user: svc, password: {}, port: 445", "swordfish"),
        ("login with password: {} was refused", "swordfish"),
        ('{{"user":"svc","password":"{}","port":445}}', "two words"),
        (r'body "{{\"password\":\"{}\",\"port\":445}}"', "two words"),
        ('{{"options":"password={}","port":445}}', "hunter2"),
        ("{{'token': '{}'}}", "hunter2"),
        ("map[password:{} username:svc]", "two words"),
        ("map[adminID:admin adminKey:{}] was refused", "hunter2"),
        ('credentials:{{"password":"{}"}}', "two words"),
        ("map[password:{}]", "[104 117 110]"),
        ("&{{User:svc Password:{}}}", "hunter2"),
        ('secrets:<key:"password" value:"{}" >', "hunter2"),
        ("Server=db;Password={};Port=1", "two words"),
        ('Post "https://svc:{}@array:8443/api": EOF', "p@ss/w:rd"),
        ('Get "https://array/api?token={}&pool=a": EOF', "hunter2"),
        ("dial svc:{}@tcp(db:3306)/a", "hunter2"),
        ("Authorization: Bearer {} was refused", "swordfish"),
        ("map[Authorization:[Basic {}]]", LOGIN),
        ("sent Basic {} twice", LOGIN),
        ("<password>{}</password>", "hunter2"),
        ("rbd --id admin --key={} failed", CEPH_KEY),
        ("bad key -----BEGIN PRIVATE KEY-----\n{}-----END PRIVATE KEY-----", "abc\ndef\n"),
    ],
)
def test_only_the_credential_is_masked(pattern, value):
    assert masked(pattern.format(value)) == pattern.format("***")


@pytest.mark.parametrize(
    "text",
    [
        'secret "foo" not found',
        'error getting secret smb-password in namespace a: secrets "smb-password" not found',
        'cannot read secret a/smb-password: secrets "smb-password" is forbidden',
        'key "password" not found in secret "db-token": check it',
        'storageclasses.storage.k8s.io "password" not found',
        'secrets "token" is forbidden: User "system:serviceaccount:a:token" cannot get resource "secrets"',
        "failed to get secret: kube-system/ceph",
        "failed to get token: context deadline exceeded",
        "failed to refresh credentials: NoCredentialProviders: no valid providers in chain",
        "invalid password: permission denied",
        "the password is incorrect, or the token is expired",
        "flag --password is required",
        "mount -o credentials=/etc/smb.cred,sec=ntlmssp failed",
        "map[csi.storage.k8s.io/provisioner-secret-name:ceph storeAccountKey:false]",
        "no access to key arn:aws:kms:eu-west-1:1:key/a",
        "Basic authentication failed: invalid bearer token",
        'Post "https://array:8443/users/a@example.com": EOF',
    ],
)
def test_a_message_without_credentials_is_untouched(text):
    assert masked(text) == text


FRAGMENTS = ["password", "secret", "--token", "=", ":", " ", ",", '"', "'", "\\", "//", "@", "${", "}", "a1"]


@given(st.lists(st.sampled_from([*FRAGMENTS, "\n", "Basic ", "is"])).map("".join))
def test_no_text_before_an_option_unmasks_it(before):
    assert "hunter2" not in masked(f"{before} -o username=svc,password=hunter2")


def test_what_super_says_is_masked_before_it_is_cut():
    message = "." * 1005 + "https://svc:hunter2hunter2@array"
    event = {"type": "Warning", "reason": "ProvisioningFailed", "message": message, "eventTime": "2026-01-01"}
    condition = {"type": "ControllerResizeError", "status": "True", "message": message}
    for report in (
        Report.of_event({**event, "involvedObject": {}}),
        Report.of_conditions({"status": {"conditions": [condition]}}),
    ):
        assert report.message.endswith("svc:***@arr")
