"""Figures of detectors and of segmentation, with intervals over images."""
