"""`roost up`: the whole portal in one process, with an agent beside it."""
