"""Files to and from parameters."""
