"""Pictures: drawn boxes, curves, heat maps and bars."""
