"""Saves the recipients that a file lists."""
