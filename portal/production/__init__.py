"""The portal as several processes: web processes, dispatchers, and Celery for housekeeping."""
