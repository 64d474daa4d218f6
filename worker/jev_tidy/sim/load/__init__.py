"""Synthetic sessions against real workers."""
