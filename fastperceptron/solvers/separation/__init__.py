"""The perceptron's "auto" solver, which separates the rows or shows that nothing can."""
