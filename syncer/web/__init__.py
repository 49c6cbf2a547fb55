"""What the daemon serves: probes and metrics, and admission with its certificate."""
