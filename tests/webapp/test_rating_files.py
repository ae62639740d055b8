"""Tests for importing stage-discharge ratings in USGS RDB format."""

import pytest

from ml.gauge.rating import Rating
from tests.factories.sites import get_json, import_table
from webapp.sites.models import Site
from webapp.submissions.models import Reading

# Every row satisfies discharge = 10 * (stage - 2) ** 2, which logarithmic interpolation reproduces exactly.
BASE_RATING = """# //FILE TYPE="NWIS RATING"
# //RATING EXPANSION="logarithmic"
# //RATING OFFSET1=2.000000E+00
# //RATING_DEP ROUNDING="????" PARAMETER="Discharge (ft^3/s)"
INDEP\tDEP\tSTOR
16N\t16N\t1S
2.0000000E+00\t0.0000000E+00\t*
3.0000000E+00\t1.0000000E+01\t*
1.2000000E+01\t1.0000000E+03\t*
"""
# Above 12 ft, discharge = 250 * (stage - 10) ** 2.
TWO_OFFSETS = BASE_RATING.replace("E+00\n", "E+00\n# //RATING BREAKPOINT1=12 OFFSET2=10\n", 1) + "20\t25000\t*\n"
EXPANDED_RATING = "INDEP\tSHIFT\tDEP\tSTOR\n16N\t16N\t16N\t1S\n6.99\t0.02\t249\t\n7.01\t0.02\t251\t*\n"
EMPTY_FORMSETS = {f"{prefix}-{name}_FORMS": 0 for prefix in ("staffs", "marks") for name in ("TOTAL", "INITIAL")}


def post_site(client, rating_text, unit="ft", url="/sites/new/?kind=gauge", **fields):
    return client.post(url, {"name": "Weir", "unit": unit, "rating_table": rating_text, **EMPTY_FORMSETS, **fields})


@pytest.mark.parametrize(
    ("rating_text", "site_unit", "stage", "expected"),
    [
        (BASE_RATING, "ft", 7, (250, "ft3/s")),
        (BASE_RATING.replace("\t", "   "), "ft", 7, (250, "ft3/s")),
        (BASE_RATING, "ft", 2.5, (5, "ft3/s")),
        (BASE_RATING, "m", 2.1336, (250, "ft3/s")),
        (BASE_RATING.replace("logarithmic", "linear"), "ft", 7, (450, "ft3/s")),
        (TWO_OFFSETS, "ft", 7, (250, "ft3/s")),
        (TWO_OFFSETS, "ft", 14, (4000, "ft3/s")),
        (EXPANDED_RATING, "ft", 7, (250, "ft3/s")),
        ("Stage (cm);Q (l/s)\n20;100\n60;900", "m", 0.4, (500, "l/s")),
        ("Stage\tDischarge\ncm\tl/s\n20\t100\n60\t900", "m", 0.4, (500, "l/s")),
        ("Rating 2024\nno,stage,discharge\n1,0.2,100\n2,0.6,900", "m", 0.4, (500, "m3/s")),
        ("Discharge (cfs),Stage (ft)\n100,2\n900,6", "ft", 4, (500, "ft3/s")),
    ],
)
def test_a_pasted_rating_gives_the_discharge_that_it_describes(analyst_client, rating_text, site_unit, stage, expected):
    assert post_site(analyst_client, rating_text, site_unit, rating_unit="m3/s").status_code == 302
    get_json(import_table(analyst_client, "readings", f"site,time,value\nWeir,2024-05-01,{stage}"))
    assert Reading.objects.values_list("discharge", "discharge_unit").get() == expected


def test_saving_the_edit_form_keeps_the_interpolation_and_offsets(analyst_client):
    post_site(analyst_client, TWO_OFFSETS)
    site = Site.objects.get()
    rating, url = site.get_latest_version().parsed_settings.rating, f"/sites/{site.pk}/edit/"
    fields = {field.name: field.value() for field in analyst_client.get(url).context["form"] if "rating" in field.name}
    assert post_site(analyst_client, "", url=url, code="w1", **fields).status_code == 302
    assert site.get_latest_version().parsed_settings.rating == rating
    assert (rating.interpolation, rating.offset, rating.breakpoints) == ("logarithmic", 2, [(12, 10)])


@pytest.mark.parametrize(
    ("rating_text", "expected_message"),
    [
        (BASE_RATING[BASE_RATING.index("INDEP\t") :], "EXPANSION line is missing"),
        (BASE_RATING.replace("Discharge", "Area"), "not discharge"),
        (BASE_RATING.replace("OFFSET1=2", "OFFSET1=4"), "must be below the stage 3"),
        ("stage,discharge\nn/a,1\n1,2\n2,3", "Line 2"),
        ("stage,discharge\n#N/A,1\n1,2\n2,3", "Line 2"),
        ("INDEP\tCORR\tCORRINDEP\n1\t0\t1", "no DEP column"),
    ],
)
def test_an_unusable_rating_file_is_rejected_with_its_cause(analyst_client, rating_text, expected_message):
    response = post_site(analyst_client, rating_text)
    assert (response.status_code, Site.objects.count()) == (422, 0)
    assert expected_message in response.text


def test_an_offset_without_logarithmic_interpolation_is_rejected():
    with pytest.raises(ValueError, match="need logarithmic"):
        Rating(table=[(3, 10), (12, 1000)], offset=2)
