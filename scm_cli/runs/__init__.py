"""Running fits: the run folder, the engines, and the processes."""
