"""Stand-ins for the programs in NVIDIA's device plugin image and in NFD's image."""
