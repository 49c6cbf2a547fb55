"""What is read from and written to the super cluster ("super"): published objects, tenants, aliases."""
