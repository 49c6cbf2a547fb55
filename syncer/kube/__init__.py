"""Kubernetes mechanics that know nothing of tenants."""
