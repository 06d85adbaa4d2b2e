"""Equations written as expressions, turned into lists of instructions, and run on many cells at a time.

A chemistry's equations are data, so one compiled interpreter serves them all.
"""
