"""Analyses of a single model, such as its loss, its calibration and the cause of a loop."""
