"""`python -m vecspec.conformance` is the `vecspec` command."""

from vecspec.conformance.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
