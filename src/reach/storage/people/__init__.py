"""Recipients, with their preferences, inboxes and digests."""
