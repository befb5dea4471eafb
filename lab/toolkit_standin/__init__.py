"""A stand-in for NVIDIA's container toolkit. It runs on the nodes, with the standard library only."""
