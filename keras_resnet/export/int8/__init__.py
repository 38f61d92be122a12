"""Post-training quantisation of a graph."""
