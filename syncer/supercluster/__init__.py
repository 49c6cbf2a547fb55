"""What super says: the catalog of published objects, the roster of tenants, aliases."""
