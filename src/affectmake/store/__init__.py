"""Recipes, keys, and the HDF5 files that hold features."""
