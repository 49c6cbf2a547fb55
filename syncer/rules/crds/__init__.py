"""Whether a shared CustomResourceDefinition can be upgraded without losing a tenant's data."""
