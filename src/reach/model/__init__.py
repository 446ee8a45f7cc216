"""Plain values shared by every layer."""
