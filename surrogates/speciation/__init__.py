"""The compiled solver: tables in, states out."""
