"""Readings of drum counters, LCDs, clock-dial registers and needle gauges."""
