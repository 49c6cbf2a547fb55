"""Telling people what was decided in a tenant: Events, the record and its summary."""
