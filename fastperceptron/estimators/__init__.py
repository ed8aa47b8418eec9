"""The facade: parameters in, a solver chosen, fitted attributes out."""
