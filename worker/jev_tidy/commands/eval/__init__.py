"""`jev-tidy eval`: hindsight scores over recorded sessions."""
