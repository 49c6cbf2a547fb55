"""Credentials: a tenant's kubeconfig, which is not trusted, and the operator's own, which is."""
