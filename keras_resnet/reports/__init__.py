"""The pages that show a result."""
