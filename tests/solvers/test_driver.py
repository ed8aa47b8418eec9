import numpy as np

from fastperceptron.data.dataset import Dataset
from fastperceptron.data.session import Session
from fastperceptron.data.survey import survey
from fastperceptron.features.choosing import ColumnOptions
from fastperceptron.features.targets import Targets
from fastperceptron.losses.logistic import LogLoss
from fastperceptron.runtime.resources import Resources
from fastperceptron.solvers.monitor import Monitor, Run, train
from fastperceptron.solvers.objective import Objective
from fastperceptron.solvers.state import Settings, State
from fastperceptron.solvers.textbook import gd

from .. import reference
from ..samples import noisy


def test_one_read_serves_every_solver_and_each_stops_alone(monkeypatch):
    (X, y), rates, reads, read = noisy(200, 3), [0.1, 0.5, 1e-9], [], Dataset.map
    monkeypatch.setattr(Dataset, "map", lambda *args: reads.append(1) or read(*args))
    with Session(Resources("1GB", 1)) as session:
        dataset = Dataset.of(
            survey(session, session.open(X), Targets(True, y), ColumnOptions(), False)
        )
        start, objective = State(np.zeros((1, 4))), Objective(LogLoss(), True, 0.0, 0.0)
        solvers = [
            gd.solve(objective, Settings(0, False, True, rate, tol=1e-6), dataset, start)
            for rate in rates
        ]
        runs = train(solvers, [Run(start, [])] * 3, dataset, Monitor(max_passes=5))
    assert len(reads) == 5 and [len(run.history) for run in runs] == [5, 5, 2]
    for run, rate in zip(runs, rates, strict=True):
        w, b = reference.gradient_descent(X, y, len(run.history), rate, len(y))
        np.testing.assert_allclose(run.state.weights, [[*w, b]], rtol=1e-10)
