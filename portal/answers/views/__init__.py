"""The pages of a batch's results."""
