"""How Numba code is compiled, and explicit vectors with their arithmetic."""
