"""TenantStatus in super: its writer and store, the Lease that says it is kept, and the fleet's metrics."""
