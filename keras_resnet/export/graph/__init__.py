"""A model as plain data: tracing it, folding it and running it."""
