"""What a cut result keeps: verbatim lines, chosen under one budget for the whole pass."""
