"""Explaining a tenant's claims."""
