"""Workflows in DAGMan's language: from a .dag file to nodes and their steps."""
