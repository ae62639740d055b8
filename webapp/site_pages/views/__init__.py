"""Views of the site pages."""
