"""Every answer of `tidy_recall` and of `jev-tidy search`: originals, lists, searches and pages."""
