"""Stand-ins for NVIDIA's vectorAdd and dcgmproftester, on the simulated CUDA."""
