"""Reads a programme's requirements from a spreadsheet or ReqIF, and merges them into a plan."""
