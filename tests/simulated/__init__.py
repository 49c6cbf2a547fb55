"""A light stand-in for apiservers: for fleets too large for real ones, and for tests on virtual time.

It speaks HTTP/1.1 and JSON, and knows only the kinds that the daemon uses. It has no mutating webhooks,
no quota admission, no pruning and little validation. test_contract.py holds it to what a real apiserver does.
"""
