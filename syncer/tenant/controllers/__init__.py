"""The controllers that run in each tenant while this process leads."""
