"""The networks that stand in for the solvers: features, predictions, their gate, and the model file."""
