"""The course's experiments. Each computes a table and judges claims on it; none of them plots."""
