"""The `jev-tidy` command line."""
