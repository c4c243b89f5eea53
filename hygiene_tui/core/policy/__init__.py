"""The decisions: what objects to a deletion or a signal, what is saved first, and what a plan takes."""
