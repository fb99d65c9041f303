"""Self-contained HTML pages, with their tables as CSV and their figures as SVG. Knows nothing of what they show."""
