"""Figures on detections, on sweeps and on data, and their reports."""
