"""Recordings, in which each channel has its own clock: MDF, MCAP, ROS bags and ULog."""
