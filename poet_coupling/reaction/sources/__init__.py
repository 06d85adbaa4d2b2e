"""The sources, in the order in which they are asked: reuse, network, compiled solver, PHREEQC."""
