"""Says why a GPU is not shared: `read_*` gather evidence, the rules judge it, and `report` words the result."""
