"""`python -m scm_cli` is the same program as `scmplus`."""

from scm_cli.cli.main import main

main()
