"""Watches the cards of a node that NVIDIA's plugin serves. It sells nothing, takes no slot and stops nobody."""
