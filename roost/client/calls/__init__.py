"""The methods of `Client`, a module for each subject. Each imports what is slow to load late."""
