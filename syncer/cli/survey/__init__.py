"""One look at super and the tenants, for the commands that end by themselves."""
