"""Benchmarks: each case times fastperceptron and its peers on the same data, in one run."""
