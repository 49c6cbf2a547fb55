apiVersion: v2
name: class-syncer
description: Publishes a super cluster's StorageClasses to its virtual clusters, and always says why.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.21.0-0"
