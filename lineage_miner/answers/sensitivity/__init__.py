"""Where labelled values go."""
