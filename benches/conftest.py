import pytest

from .cases import CASES
from .contest import OURS, SETS


def pytest_addoption(parser):
    parser.addoption("--set", choices=SETS, default="quick", help="which cases to run")
    parser.addoption("--case", action="append", help="run only the case with this name")
    parser.addoption("--ours-only", action="store_true", help="leave the peers out")


def pytest_generate_tests(metafunc):
    """Our own entry comes first, and a case's entries stay together so that they share its data."""
    chosen, names, alone = map(metafunc.config.getoption, ("--set", "--case", "--ours-only"))
    entries = [
        pytest.param(case, name, id=f"{case.name} | {name}".replace("×", "x"))
        for case in CASES
        if case.is_in(chosen) and (not names or case.name in names)
        for name in [OURS, *([] if alone else case.peers)]
    ]
    metafunc.parametrize("case, contender", entries)
