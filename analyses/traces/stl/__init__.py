"""Signal temporal logic on recorded and live traces."""
