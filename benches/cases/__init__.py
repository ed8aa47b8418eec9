"""Every case, with its target."""

from . import calls, cluster, defaults, epochs, processes, selection, tables, terms, wide

MODULES = epochs, defaults, tables, selection, terms, calls, processes, cluster, wide
CASES = [case for module in MODULES for case in module.CASES]
