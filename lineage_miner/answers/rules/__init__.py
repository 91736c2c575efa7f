"""Rules about the graph, written in YAML and run as tests."""
