"""The reaction step: each cell's new state comes from the cheapest source that can be trusted."""
