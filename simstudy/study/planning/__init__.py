"""From a study's description to a checked plan."""
