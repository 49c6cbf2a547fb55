"""Now `messages.claims.Maker`."""

from syncer.rules.messages.claims import Maker

STATEFUL_SET, TEMPLATE = Maker.STATEFUL_SET, Maker.TEMPLATE
