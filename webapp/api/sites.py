"""API endpoints for sites and their dated settings."""

from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

from django.http import Http404, HttpRequest
from django.shortcuts import get_list_or_404
from ninja import Query, Router
from pydantic import BaseModel, Field

from ml.errors import BadInputError
from ml.kinds import KINDS
from ml.parsing.timestamps import DateOrder
from webapp.api.schemas import Page, PaginationQuery, PathId, RequestSchema
from webapp.core.kind_registry import list_site_kinds
from webapp.core.validation import NulFreeText, convert_validation_errors
from webapp.sites.models import Site
from webapp.submissions.models import Media
from webapp.submissions.permissions import get_current_user, get_team_site
from webapp.submissions.site_updates import get_day_start, remove_period, save_site

router = Router(tags=["sites"])
_FILE_SETTING_KEYS = ("reference", "detector")  # storage paths, which clients can neither read nor set


class SiteUpdateRequest(RequestSchema):
    """A partial update of a site. Omitted fields are unchanged."""

    name: NulFreeText = Field("", max_length=200)
    code: NulFreeText = Field("", max_length=64, description="An alternative name to match in file paths.")
    latitude: float | None = Field(None, ge=-90, le=90, strict=True)
    longitude: float | None = Field(None, ge=-180, le=180, strict=True)
    time_zone: NulFreeText = Field("", description="The camera's, such as Europe/Madrid. Empty: the default zone.")
    date_order: DateOrder = Field("", description="For file name dates that do not start with a 4-digit year.")
    settings: dict[str, Any] = Field({}, description="Keys of a site file. Omitted keys are unchanged.")
    reference_photo: UUID | None = Field(None, description="The photo that a gauge's marks are on.")
    valid_from: date | None = Field(None, description="If omitted, the latest settings are corrected.")


class SiteCreateRequest(SiteUpdateRequest):
    """The fields of a new site."""

    name: NulFreeText = Field(min_length=1, max_length=200)
    kind: Literal[list_site_kinds()]  # type: ignore[valid-type]


class SettingsPeriodResponse(BaseModel):
    """The settings that apply from `valid_from` until the next period."""

    valid_from: datetime
    settings: dict[str, Any]


class SiteResponse(BaseModel):
    """A site and its settings periods."""

    id: int
    name: str
    kind: str
    code: str
    latitude: float | None
    longitude: float | None
    time_zone: str = Field(description="As stated. Empty if the site has the default.")
    effective_time_zone: str = Field(description="The zone of its clocks and days.")
    date_order: str
    periods: list[SettingsPeriodResponse] = Field(description="The earliest first.")


@router.get("/sites", response=Page[SiteResponse])
def list_sites(request: HttpRequest, pagination: Query[PaginationQuery]) -> dict[str, Any]:
    """List the team's sites, oldest first."""
    return pagination.paginate_rows(get_current_user(request).team.sites.prefetch_related("versions"), _serialize_site)


@router.post("/sites", response=SiteResponse)
def create_site(request: HttpRequest, payload: SiteCreateRequest) -> SiteResponse:
    """Create a site for the user's team."""
    return _validate_and_save_site(request, Site(team=get_current_user(request).team, kind=payload.kind), payload)


@router.get("/sites/{int:pk}", response=SiteResponse)
def get_site(request: HttpRequest, pk: PathId) -> SiteResponse:
    """Return one site."""
    return _serialize_site(get_team_site(request, pk))


@router.patch("/sites/{int:pk}", response=SiteResponse)
def update_site(request: HttpRequest, pk: PathId, payload: SiteUpdateRequest) -> SiteResponse:
    """Update a site. Readings in the changed period are recomputed, and their previous values are retained."""
    return _validate_and_save_site(request, get_team_site(request, pk), payload)


@router.delete("/sites/{int:pk}/periods/{day}", response=SiteResponse)
def delete_period(request: HttpRequest, pk: PathId, day: date) -> SiteResponse:
    """Delete the period that starts on `day` in the site's time zone. The previous period extends over it."""
    site = get_team_site(request, pk)
    starts = [
        period.valid_from for period in site.list_periods() if period.valid_from.astimezone(site.zone).date() == day
    ]
    if not starts:
        raise Http404
    remove_period(site, starts[-1], get_current_user(request))
    return _serialize_site(site)


def _validate_and_save_site(request: HttpRequest, site: Site, payload: SiteUpdateRequest) -> SiteResponse:
    """Apply `payload` to `site`, merge its settings over those in effect, save it, and return its response."""
    if forbidden_keys := [
        name for name in (*_FILE_SETTING_KEYS, "kind") if payload.settings.get(name) not in (None, site.kind)
    ]:
        raise BadInputError(f"The setting {forbidden_keys[0]} can't be given here.")
    for name in payload.model_fields_set & SiteResponse.model_fields.keys() - {"time_zone"}:
        setattr(site, name, getattr(payload, name))
    if "time_zone" in payload.model_fields_set:
        site.state_zone(payload.time_zone)
    with convert_validation_errors():
        site.clean_fields()
        site.clean()
        start = get_day_start(payload.valid_from, site) if payload.valid_from else None
        previous_version = (
            (site.get_effective_version(start) if start else site.get_latest_version()) if site.pk else None
        )
        overrides = {
            name: value for name, value in payload.settings.items() if name not in _FILE_SETTING_KEYS or value is None
        }
        settings = (
            site.plugin.add_site_wide_settings(site, previous_version.parsed_settings).model_dump(mode="json")
            if previous_version
            else {}
        ) | overrides
        if payload.reference_photo:
            photos = Media.objects.filter(submission__team=site.team, seconds=None)
            settings["reference"] = get_list_or_404(photos, submission=payload.reference_photo)[0].original.name
        save_site(site, KINDS[site.kind].site_class.model_validate(settings), get_current_user(request), start)
    return _serialize_site(site)


def _serialize_site(site: Site) -> SiteResponse:
    """Return the response for `site`, without the settings that are storage paths."""
    periods = [
        SettingsPeriodResponse(
            valid_from=version.valid_from,
            settings={key: version.settings[key] for key in version.settings if key not in _FILE_SETTING_KEYS},
        )
        for version in site.list_periods()
    ]
    derived = {"periods": periods, "time_zone": site.stated_time_zone, "effective_time_zone": site.zone.key}
    return SiteResponse(
        **{name: getattr(site, name) for name in SiteResponse.model_fields.keys() - derived.keys()} | derived
    )
