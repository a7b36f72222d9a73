"""Measuring *cover*: the area that a mesh hides, seen from afar."""
