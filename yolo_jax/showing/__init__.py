"""The work of `detect`: photos, videos and cameras in; drawings and detections out."""
