"""Raw text to shapes: the work done for every statement."""
