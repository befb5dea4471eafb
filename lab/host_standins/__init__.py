"""Stand-ins for a node's kernel modules and programs. They run on the nodes, with the standard library only."""
