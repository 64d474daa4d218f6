"""The benchmark that scripts/benchmark runs. Jev is the loopback stand-in throughout."""
