"""Real control planes on loopback, for the tour, the tests and the benchmarks."""
