"""The exhibits of Voinot, Josse & Sebastien's studies."""
