apiVersion: v1
kind: Namespace
metadata:
  name: class-syncer
  labels:
    pod-security.kubernetes.io/enforce: restricted
