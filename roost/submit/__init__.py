"""Submit descriptions: from text and a folder to jobs."""
