"""Everything that the daemon says to people. A tenant has only kubectl, and has never heard of super."""
