"""The interface through which generic web code reaches kind-specific behavior, and the registry of its subclasses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from django.core.exceptions import AppRegistryNotReady

from ml.errors import BadInputError
from ml.kinds import UNKNOWN_KIND, VIDEO_KIND
from ml.measurement import Measurement, SiteSettings

if TYPE_CHECKING:
    from webapp.site_pages.forms import SiteForm
    from webapp.sites.models import Site
    from webapp.submissions.forms import SetupForm
    from webapp.submissions.models import Reading

type Details = dict[str, Any]  # `Measurement.details`; a plugin casts it to its kind's TypedDict


@dataclass(frozen=True)
class KindLabels:
    """The labels and the number format that pages use for one kind."""

    subject: str  # what is in the photo
    quantity: str
    no_value: str  # the heading of a result that has no value
    decimals: int | None  # None: as many as the value has
    progress: str  # the message displayed while the job runs
    layers: dict[str, str]  # the label of each overlay layer


class ManualLimits(NamedTuple):
    """The units and the range of a value that a reviewer enters. Empty `units` allow any unit."""

    units: tuple[str, ...]
    minimum: float
    maximum: float


@dataclass(frozen=True)
class Chart:
    """One chart of a site: the Reading column to plot, and the filters that select its rows."""

    title: str
    unit: str
    column: str = "value"
    filters: dict[str, Any] = field(default_factory=dict)


class KindPlugin:
    """The web behavior of one kind. A subclass sets `name`, `labels` and `manual_limits`; the rest is optional."""

    name: ClassVar[str]  # the key in `ml.kinds.KINDS`
    labels: ClassVar[KindLabels]
    manual_limits: ClassVar[ManualLimits]
    urlconf: ClassVar[str] = ""  # the module with the kind's own URL patterns
    site_form: ClassVar[type[SiteForm] | None] = None  # None: the kind has no sites
    setup_form: ClassVar[type[SetupForm] | None] = None  # edits one submission's overrides of its site's settings
    nested_setup_keys: ClassVar[tuple[str, ...]] = ()  # the settings that an override is merged into, key by key
    has_site_wide_settings: ClassVar[bool] = False  # an edit of one period can change every period's readings
    detects_near_duplicates: ClassVar[bool] = False  # unsuitable for fixed cameras, whose frames are all alike
    default_priority_depth_cm: ClassVar[float] = 0  # for the review priority of a reading with no known depth

    alert_types: ClassVar[tuple[str, ...]] = ()  # the `AlertType` values for its sites; the first is the default
    level_range: ClassVar[tuple[float, float, str] | None] = None  # (minimum, maximum, unit), if fixed for all sites
    needs_staff_range: ClassVar[bool] = False  # without a staff's range, only a level's fractional part may be known

    zooms_result_page: ClassVar[bool] = True  # whether the page opens zoomed to the overlay's main shapes
    zooms_review_page: ClassVar[bool] = False
    interval_template: ClassVar[str] = ""  # included under the value on the result page
    table_cell_template: ClassVar[str] = ""  # included in the "More" column of the results table
    chart_titles: ClassVar[dict[str, str]] = {}  # by unit; the default is `labels.quantity`

    @property
    def has_setup(self) -> bool:
        return self.setup_form is not None

    @property
    def accepts_recordings(self) -> bool:
        return self.name == VIDEO_KIND

    # Readings

    def populate_reading(self, reading: Reading) -> None:
        """Set the kind-specific columns of the unsaved `reading` from `reading.details`."""

    def handle_readings_changed(self, site: Site, start: datetime, end: datetime) -> None:
        """Update what depends on the site's readings from `start` to `end`. The caller holds the lock on `site`."""

    def get_serial(self, details: Details) -> str | None:
        """Return the serial number in the photo, which site matching uses, or None."""
        return None

    def get_alarm_state(self, details: Details) -> str | None:
        """Return "off", "quiet" or "raised", or None if the result has no alarm."""
        return None

    def is_value_suspect(self, reading: Reading) -> bool:
        """Return whether a threshold alert needs the previous reading to confirm `reading`."""
        return False

    def get_priority_depth_cm(self, reading: Reading) -> float | None:
        """Return the flood depth that raises the review priority of `reading`, or None."""
        return None

    # Review

    def get_manual_limits(self, reading: Reading) -> ManualLimits:
        """Return the limits of a value that a reviewer enters for `reading`."""
        return self.manual_limits

    def build_manual_details(self, text: str, value: float, unit: str, previous: Measurement | None) -> Details:
        """Return the extra details of a `value` entered as `text`. Raise BadInputError if it is impossible."""
        return {}

    def build_export_labels(self, reading: Reading) -> dict[str, Any]:
        """Return the kind-specific cells of labels.csv (`style`, `box`, `tolerance`) for an accepted `reading`."""
        return {}

    # Sites

    def validate_site_settings(self, settings: SiteSettings) -> None:
        """Raise BadInputError for values that a site file allows, but a database or a page can't hold."""

    def add_site_wide_settings(self, site: Site, settings: SiteSettings) -> SiteSettings:
        """Return one period's `settings` with the site's current settings that belong to no period."""
        return settings

    def convert_settings_zone(self, site: Site, settings: SiteSettings, old_zone: tzinfo) -> SiteSettings:
        """Return `settings` with their times moved from `old_zone` to the same wall-clock time in `site.zone`."""
        return settings

    def handle_site_changed(self, site: Site) -> None:
        """Schedule any work, besides revising readings, that a change to the site's settings or clock requires."""

    # Pages

    def get_display_text(self, details: Details) -> str | None:
        """Return the text to display instead of the formatted value, or None."""
        return None

    def get_partial_label(self, details: Details) -> str:
        """Return the status label of a result that has no value but is still usable, or ""."""
        return ""

    def get_history_details(self, details: Details) -> dict[str, Any]:
        """Return the details that the result page lists with an earlier value."""
        return {}

    def get_result_context(self, reading: Reading, result: Measurement | None, *, is_pending: bool) -> dict[str, Any]:
        """Return extra template context for the result page. `is_pending` means that a job is unfinished."""
        return {}

    def get_site_context(self, site: Site) -> dict[str, Any]:
        """Return extra template context for the site page."""
        return {}

    def list_charts(self, rows: Sequence[Mapping[str, Any]]) -> list[Chart]:
        """Return a site's charts. `rows` holds column values of its newest readings."""
        return [
            Chart(
                "Level above the last whole one" if modulo else self.chart_titles.get(unit, self.labels.quantity),
                unit,
                filters={"unit": unit, "modulo": modulo},
            )
            for unit, modulo in dict.fromkeys((row["unit"], row["modulo"]) for row in rows)
        ]

    # Imports from tables

    def convert_imported_value(self, value: float, unit: str, settings: SiteSettings) -> tuple[float, str]:
        """Return (value, unit) in the site's unit. `unit` may be empty. Raise BadInputError if either is invalid."""
        raise BadInputError(f"A {self.name}'s measurements can't be imported.")

    def build_imported_details(self, text: str) -> Details:
        """Return the extra details of an imported reading whose digits are `text`."""
        return {}

    def complete_imported_cells(
        self, cells: dict[str, str], stored: dict[str, Any], header_units: dict[str, Any]
    ) -> dict[str, str]:
        """Return a site row's `cells` with defaults from the `stored` settings or the columns' `header_units`."""
        return cells

    def build_imported_settings(self, values: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
        """Return a site row's parsed `values` as site file keys, which override the `stored` settings."""
        return values


class UnknownPlugin(KindPlugin):
    """The plugin of a photo whose kind is undetected, or that matches no kind."""

    name = UNKNOWN_KIND
    labels = KindLabels(
        subject="None of them",
        quantity="What it shows",
        no_value="Nothing to measure",
        decimals=None,
        progress="Telling what the photo shows, and measuring it.",
        layers={},
    )
    manual_limits = ManualLimits((), 0, 0)


_UNKNOWN_PLUGIN = UnknownPlugin()
_plugins: dict[str, KindPlugin] = {}


def register_plugins(plugins: list[KindPlugin]) -> None:
    """Add `plugins` to the registry, in the order in which pages list them."""
    _plugins.update((plugin.name, plugin) for plugin in plugins)


def get_plugins() -> dict[str, KindPlugin]:
    """Return the registered plugins by kind."""
    if not _plugins:
        raise AppRegistryNotReady("Kind plugins are unavailable until KindsConfig.ready() has registered them.")
    return _plugins


def get_plugin(kind: str) -> KindPlugin:
    """Return the plugin of `kind`, which may also be empty or UNKNOWN_KIND."""
    return _UNKNOWN_PLUGIN if kind in ("", UNKNOWN_KIND) else get_plugins()[kind]


def list_site_kinds(alert_type: str | None = None) -> tuple[str, ...]:
    """Return the kinds that have sites. With `alert_type`, return only those whose sites support it."""
    return tuple(
        kind
        for kind, plugin in get_plugins().items()
        if plugin.site_form and (alert_type is None or alert_type in plugin.alert_types)
    )
