"""Upgrades of the extension and of the server, started by scripts/test-upgrade."""
