"""Neural networks for survival curves. torch is imported at the first fit or prediction."""
