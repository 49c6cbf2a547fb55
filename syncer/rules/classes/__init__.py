"""Which copies and twins should exist, what becomes of other classes, and what is said of them."""
