"""Views that make the report page an installable web app that works offline."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.templatetags.static import static
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_safe

from webapp.options.language import public_view


@public_view
@require_safe
def serve_manifest(request: HttpRequest) -> JsonResponse:
    """Return the web app manifest."""
    icons = [
        {
            "src": static(f"icon-{size_px}.png"),
            "sizes": f"{size_px}x{size_px}",
            "type": "image/png",
            "purpose": "any maskable",
        }
        for size_px in (192, 512)
    ]
    app = {"name": _("Report a flood"), "short_name": "Waterline", "start_url": reverse("report"), "scope": "/"}
    appearance = {"display": "standalone", "theme_color": "#0b2536", "background_color": "#0b2536", "icons": icons}
    return JsonResponse(app | appearance, content_type="application/manifest+json")


@public_view
@require_safe
def serve_service_worker(request: HttpRequest) -> HttpResponse:
    """Serve the service worker. It is not under /static/, because its scope is limited to its own path."""
    return render(request, "reports/worker.js", content_type="text/javascript")


@public_view
@require_safe
def render_offline_page(request: HttpRequest) -> HttpResponse:
    """Render the page that the service worker caches, and serves in place of a private link that it cannot fetch."""
    return render(request, "reports/offline.html", {"return_path": reverse("report")})
