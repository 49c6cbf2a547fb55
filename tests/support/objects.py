"""The Kubernetes objects that tests write, and where they live."""

import hashlib
import json

PUBLIC = {"tenancy.x-k8s.io/super.public": "true"}
DEFAULT = {"storageclass.kubernetes.io/is-default-class": "true"}
NAMESPACE = "class-syncer"

CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
NAMESPACES = "/api/v1/namespaces"
SECRETS = f"{NAMESPACES}/{NAMESPACE}/secrets"
CONFIG_MAPS = f"{NAMESPACES}/kube-system/configmaps"
CLAIMS = f"{NAMESPACES}/default/persistentvolumeclaims"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


def storage_class(name, labels=None, annotations=None, **fields):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "labels": dict(labels or {}), "annotations": dict(annotations or {})},
        "provisioner": "csi.example.com",
        **fields,
    }


def published(name, labels=None, annotations=None, **fields):
    return storage_class(name, {**PUBLIC, **(labels or {})}, annotations, **fields)


def forged_copy(name, **fields):
    """A tenant's class with the marks of a copy, which anyone can compute, and a finalizer."""
    immutable = {
        "parameters": None,
        "provisioner": "csi.example.com",
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "Immediate",
    }
    text = json.dumps(["StorageClass", name, immutable], separators=(",", ":"))
    marks = {"class-syncer/fingerprint": hashlib.sha256(text.encode()).hexdigest()[:32]}
    forged = storage_class(name, {"class-syncer/managed": "true"}, marks, **fields)
    forged["metadata"]["finalizers"] = ["example.com/hold"]
    return forged


def local_storage(name="local-storage", **more):
    return storage_class(
        name, provisioner="kubernetes.io/no-provisioner", volumeBindingMode="WaitForFirstConsumer", **more
    )


def claim(name, annotations=None, labels=None, **spec):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "annotations": annotations or {}, "labels": labels or {}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec},
    }


def crd(group, kind, plural, version="v1", scope="Namespaced", schema=None, labels=None):
    schema = schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "labels": labels or {},
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
            ],
        },
    }
