"""Every case, with its target."""

from . import calls, cluster, commands, defaults, epochs, processes, sweep, tables, wide

MODULES = epochs, defaults, tables, calls, processes, cluster, sweep, commands, wide
CASES = [case for module in MODULES for case in module.CASES]
