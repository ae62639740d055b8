"""Matches a photo to one of its team's sites by path, serial number and location. Conflicts are left to a user."""

from dataclasses import dataclass, field

from webapp.core.geodesy import METERS_PER_DEGREE, compute_distance_m
from webapp.sites.models import Site, SiteKey
from webapp.sites.name_matching import PathTokens, build_serial_key
from webapp.submissions.models import SiteSource, Submission

MATCH_RADIUS_M = 50  # a phone's GPS error rarely exceeds this
CANDIDATE_RADIUS_M = 150  # a second site within this radius makes a match by location ambiguous
CONFLICT_DISTANCE_M = 2000  # beyond this distance, the location contradicts a match by name or serial number
MAX_CANDIDATES = 8


@dataclass(frozen=True)
class SiteMatch:
    """The matched site and its SiteSource or, if the match is ambiguous, the candidate sites and a warning."""

    site: Site | None = None
    source: str = ""
    candidates: list[Site] = field(default_factory=list)
    warning: str = ""


class SiteMatcher:
    """Matches one submission against its team's sites."""

    def __init__(self, submission: Submission) -> None:
        self._submission, path_tokens = submission, PathTokens(submission.path)
        self._site_keys = (
            SiteKey.objects.filter(site__team=submission.team_id).select_related("site").order_by("site__name")
        )
        keys = list(self._site_keys.filter(text__in=path_tokens.keys))
        longest_keys = path_tokens.find_longest_matches({key.text for key in keys})
        self.matched_by_name = list(dict.fromkeys(key.site for key in keys if key.text in longest_keys))

    def match_site(self, kind: str, serial: str | None = None) -> SiteMatch:
        """Return the match among sites of `kind`. A name or `serial` takes precedence over the location."""
        name_matches, nearby_sites = (
            [site for site in self.matched_by_name if site.kind == kind],
            self._find_nearby_sites(kind),
        )
        serial_matches = (
            [key.site for key in self._site_keys.filter(is_serial=True, text=build_serial_key(serial))]
            if serial
            else []
        )
        matches = (
            [site for site in name_matches if site in serial_matches]
            if name_matches and serial_matches
            else name_matches or serial_matches
        )
        if name_matches and serial_matches and not matches:
            return _build_ambiguous_match(
                name_matches + serial_matches, "The file's name and the serial number point to different sites."
            )
        if len(matches) > 1:
            matches = [site for site in matches if site in nearby_sites] or matches
        if len(matches) > 1:
            return _build_ambiguous_match(
                matches, f"Its {'name' if name_matches else 'serial number'} fits more than one site."
            )
        if matches and (self._compute_distance_m(matches[0]) or 0) > CONFLICT_DISTANCE_M:
            return _build_ambiguous_match(
                matches + nearby_sites,
                f"It was taken far from the site that its {'name' if name_matches else 'serial number'} gives.",
            )
        if matches:
            return SiteMatch(matches[0], SiteSource.NAME if name_matches else SiteSource.SERIAL)
        if len(nearby_sites) > 1:
            return _build_ambiguous_match(nearby_sites, "It was taken near more than one site.")
        if nearby_sites and serial and nearby_sites[0].keys.filter(is_serial=True).exists():
            return _build_ambiguous_match(
                nearby_sites, f"The serial number reads {serial}, which is not that of the site nearby."
            )
        if nearby_sites and (self._compute_distance_m(nearby_sites[0]) or 0) > MATCH_RADIUS_M:
            return _build_ambiguous_match(nearby_sites, "It was taken near a site, but not at it.")
        return SiteMatch(nearby_sites[0], SiteSource.POSITION) if nearby_sites else SiteMatch()

    def _find_nearby_sites(self, kind: str) -> list[Site]:
        """Return the team's sites of `kind` within CANDIDATE_RADIUS_M of the photo, nearest first."""
        latitude, radius_degrees = self._submission.latitude, CANDIDATE_RADIUS_M / METERS_PER_DEGREE
        if latitude is None:
            return []
        sites_in_latitude_range = Site.objects.filter(
            team=self._submission.team_id,
            kind=kind,
            latitude__range=(latitude - radius_degrees, latitude + radius_degrees),
        )
        distances = {site: self._compute_distance_m(site) or 0 for site in sites_in_latitude_range}
        return sorted((site for site in distances if distances[site] <= CANDIDATE_RADIUS_M), key=distances.__getitem__)

    def _compute_distance_m(self, site: Site) -> float | None:
        """Return the equirectangular distance from the photo to `site` in meters, or None without coordinates."""
        photo = self._submission
        if photo.latitude is None or photo.longitude is None or site.latitude is None or site.longitude is None:
            return None
        return compute_distance_m((site.latitude, site.longitude), (photo.latitude, photo.longitude))


def _build_ambiguous_match(sites: list[Site], warning: str) -> SiteMatch:
    """Return a match with no site, and with up to MAX_CANDIDATES distinct `sites` as candidates."""
    return SiteMatch(candidates=list(dict.fromkeys(sites))[:MAX_CANDIDATES], warning=warning)
