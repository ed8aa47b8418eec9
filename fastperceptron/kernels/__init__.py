"""The loops. Kernels allocate nothing, hold no GIL and check no bounds."""
