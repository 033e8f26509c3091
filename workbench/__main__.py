import sys
from pathlib import Path

if __name__ == "__main__":
    # `python -m` puts the working directory first, where a user's own `specs` or `reports` would hide ours.
    if Path(sys.path[0]) == Path.cwd() != Path(__file__).parents[1]:
        del sys.path[0]

    from workbench.cli import console

    console()
