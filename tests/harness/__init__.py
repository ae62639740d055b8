"""Servers, services, browsers and mock receivers for tests and benchmarks."""
