import sys

from cl_geometry.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
