"""A team's readings: the table, the gallery, charts and downloads."""
