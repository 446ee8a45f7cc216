"""Delivers queued messages: a lane per provider, and the upkeep around them."""
