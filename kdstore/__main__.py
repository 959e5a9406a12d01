"""`python -m kdstore` is the command-line tool."""

from kdstore.cli import main

if __name__ == "__main__":
    main(prog_name="kdstore")
