"""Cell states: their layout, their components, and the reactions that change them."""
