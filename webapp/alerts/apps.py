"""App configuration that connects the alert signal receivers."""

from django.apps import AppConfig


class AlertsConfig(AppConfig):
    name = "webapp.alerts"

    def ready(self) -> None:
        """Connect the receivers that prioritize monitored photos and evaluate the rules for each saved reading."""
        from webapp.alerts.evaluation import evaluate_rules
        from webapp.alerts.priority import prioritize_monitored_photo
        from webapp.jobs.queue import job_enqueuing
        from webapp.submissions.readings import reading_saved

        job_enqueuing.connect(prioritize_monitored_photo)
        reading_saved.connect(evaluate_rules)
