#!/usr/bin/env python
from webapp.cli import main

if __name__ == "__main__":
    main()
