"""Asking Jev."""
