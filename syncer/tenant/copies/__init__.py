"""Keeping a tenant's copies of what super publishes."""
