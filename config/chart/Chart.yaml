apiVersion: v2
name: class-syncer
description: Publishes a super cluster's StorageClasses to its virtual clusters, and always says why.
type: application
# `make manifests` copies both from syncer/__init__.py.
version: "0.3.0"
appVersion: "0.3.0"
kubeVersion: ">=1.21.0-0"
