"""The subcommands. Each imports what it needs when it runs, so that the others and `--help` start quickly."""
