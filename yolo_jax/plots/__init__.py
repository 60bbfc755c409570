"""Drawn boxes and curves."""
