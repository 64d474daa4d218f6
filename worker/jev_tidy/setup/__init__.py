"""The set-up of pi and jev-tidy on this machine, as pi's files have it."""
