"""A light stand-in for tenant apiservers, for sizes at which real ones do not fit on a machine.

It speaks HTTP/1.1 and JSON, and knows only the kinds that the daemon uses. It has no RBAC, no
mutating admission and little validation. test_contract.py holds it to what a real apiserver does.
"""
