"""One-time reads of super and visits to tenants, for `plan`, `status`, `usage` and `uninstall`."""
