"""The algorithms. A solver is a generator that asks for passes; see `driver.py`."""
