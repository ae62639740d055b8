"""A bounded stress test on loopback, of the `default` setup or the Compose stack (`city`).

Exits with 1 if a check fails.
"""
