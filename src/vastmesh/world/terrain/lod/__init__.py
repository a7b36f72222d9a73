"""Levels of detail: measuring a grid of heights, and making its pages."""
