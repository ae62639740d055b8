"""Background processes (the Celery worker and the scheduler), the web server and the management commands."""
