"""Speed, as ratios to peers timed in the same run. docs/performance.md has the results."""
