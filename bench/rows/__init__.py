"""The rows of targets.py. Each fills a sheet, and its docstring is its title."""
