"""Second-order Taylor models over boxes, for smooth networks with few inputs."""
