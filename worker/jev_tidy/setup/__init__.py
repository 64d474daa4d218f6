"""The set-up of pi and jev-tidy on this machine: what pi's files say, and the checks of `doctor`."""
