"""Folders of images with their annotations, as labelling tools save them."""
