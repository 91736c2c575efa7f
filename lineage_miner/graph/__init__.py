"""Questions about one version of the store. Starts no JVM."""
