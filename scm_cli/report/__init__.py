"""What a search or a fit leaves for people and scripts to read."""
