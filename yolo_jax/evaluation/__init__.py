"""Scoring detections by the rules of the PASCAL VOC devkit."""
