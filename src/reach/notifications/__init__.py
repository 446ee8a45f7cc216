"""`notify`, with its digests, preferences and inbox. Every step is an ordinary message."""
