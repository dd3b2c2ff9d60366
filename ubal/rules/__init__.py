"""The science: one learning rule a file."""
