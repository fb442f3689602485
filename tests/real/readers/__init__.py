"""Drivers for real feed readers, and a blog for them to follow."""
