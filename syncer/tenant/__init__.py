"""What happens inside one tenant."""
