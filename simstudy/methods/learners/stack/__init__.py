"""`stack`: smooth models that select their own terms, pooled with a causal forest."""
