"""pi's view of a session. Pure."""
