"""OpenFace 2's columns: made from a face mesh, or read from OpenFace's own tables."""
