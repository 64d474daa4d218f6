"""Stand-ins for what surrounds a worker: pi as a host, synthetic sessions and Jev."""
