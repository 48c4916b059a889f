"""Central storage: blobs, the holds on them, and folders."""
