"""Announcements: one queued message for each row of a file."""
