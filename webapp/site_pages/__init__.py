"""The site list, site page and site editor."""
