"""The method itself, as pure functions of fixed-shape arrays."""
