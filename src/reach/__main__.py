"""`python -m reach` is the `reach` command."""

from reach.cli import main

if __name__ == "__main__":
    main()
