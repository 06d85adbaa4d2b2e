"""Seeded random chemistries for every standard database, and plain PHREEQC's answers to them."""

from benchmarks.differential.databases import DATABASES
from benchmarks.differential.oracle import Answer, plain_phreeqc
from benchmarks.differential.problems import Problem, random_problem

__all__ = ["DATABASES", "Answer", "Problem", "plain_phreeqc", "random_problem"]
