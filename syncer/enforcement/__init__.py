"""`claims: enforce`: a webhook in super, where no tenant can remove it."""
