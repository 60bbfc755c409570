"""A whole detector, from pixels to detections, in files that run without this package."""
