"""What pruning would have lost in a recorded session."""
