"""A tenant's conditions, its TenantStatus and its summary."""
