"""The fold: everything before the recent window, as one verbatim record."""
