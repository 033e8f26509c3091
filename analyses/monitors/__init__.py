"""Run-time monitors: training, calibration, assessment and verification."""
