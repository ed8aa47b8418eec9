"""Threads, memory and files, as one call uses them."""
