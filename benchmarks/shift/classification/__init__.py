"""The classification part of `shift`."""
