"""Real pi, driven offline by a scripted model."""
