"""All Numba code. Kernels allocate nothing, hold no GIL and check no bounds."""

# Importing a layout registers its operations.
from . import columns, dense, reordered, sparse

__all__ = ["columns", "dense", "reordered", "sparse"]
