"""Ranked search over sessions, for `tidy_recall` and `jev-tidy search`."""
