"""What a pass may cut, and what a cut keeps. Pure."""
