"""Preparing TFDS data sets, reading them and feeding them to training."""
