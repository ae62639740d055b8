"""Collects the URL patterns of the kind plugins."""

from django.urls import include, path

from webapp.core.kind_registry import get_plugins

urlpatterns = [path("", include(plugin.urlconf)) for plugin in get_plugins().values() if plugin.urlconf]
