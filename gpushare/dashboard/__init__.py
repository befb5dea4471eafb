"""A read-only page that shows who uses each GPU of the cluster."""
