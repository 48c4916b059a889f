#!/usr/bin/env python
"""Runs a management command from a checkout, as `roost manage` does for an installed package."""

import sys

from portal.manage import run

if __name__ == "__main__":
    run(sys.argv)
