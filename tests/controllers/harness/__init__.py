"""Stands in for the clock, the network and the process. It knows the daemon only by its command line."""
