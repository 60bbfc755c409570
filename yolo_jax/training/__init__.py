"""The optimiser, the step, and the loop around them."""
