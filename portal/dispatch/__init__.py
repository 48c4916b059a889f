"""The agents' endpoints, and the one loop that serves them."""
