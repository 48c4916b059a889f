"""The pages that add and upgrade machines."""
