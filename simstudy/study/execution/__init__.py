"""Running a plan's fits, on this machine or on a cluster."""
