"""Tests for safeguards in user administration, sign-in lockout, tokens and the operations page."""

import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.db.models import F
from django.test import Client

from tests.factories.sites import create_reading, create_site, format_hours_ago, post_photo
from tests.harness.mock_receivers import run_mail_server
from tests.harness.server import find_free_port
from webapp.accounts.models import User
from webapp.api.models import Token
from webapp.jobs.models import Job
from webapp.options.models import Options

pytestmark = pytest.mark.django_db


@pytest.fixture
def admin(create_user_client):
    return create_user_client("chief", "admin", password="the old password")


def post_user_change(client, user, **changes):
    fields = {"username": user.username, "role": "admin", "team": user.team_id, "is_active": True} | changes
    return client.post(f"/admin/accounts/user/{user.pk}/change/", fields)


def post_bulk_delete(client, model_name, objects, **fields):
    selection = {"action": "delete_selected", "_selected_action": [selected.pk for selected in objects]}
    return client.post(f"/admin/accounts/{model_name}/", selection | fields)


def post_sign_in(password):
    return Client().post("/sign-in/", {"username": "analyst", "password": password}).status_code


def test_delete_pages_show_no_data_of_another_team(admin, analyst_client, analyst):
    create_reading(analyst_client, create_site(analyst_client, "Secret Weir"), 0.4, format_hours_ago(1))
    unprotected = User.objects.create_user("newcomer")
    unprotected.tokens.create(name="Secret Program", digest="0")
    for model_name, target in [("user", analyst), ("team", analyst.team), ("user", unprotected)]:
        single = admin.get(f"/admin/accounts/{model_name}/{target.pk}/delete/")
        for response in (single, post_bulk_delete(admin, model_name, [target])):
            assert response.status_code == 200
            assert "Secret" not in response.text
            assert bool(response.context["protected"]) == (target is not unprotected)
    for user in (analyst, unprotected):
        admin.post(f"/admin/accounts/user/{user.pk}/delete/", {"post": "yes"})
    assert set(User.objects.values_list("username", flat=True)) == {"chief", "analyst"}


def test_the_only_active_admin_cannot_be_removed(admin, analyst):
    User.objects.create_user("former", role="admin", is_active=False)
    url = f"/admin/accounts/user/{admin.user.pk}/"
    for response in (
        post_user_change(admin, admin.user, role="reviewer"),
        post_user_change(admin, admin.user, is_active=False),
        admin.post(f"{url}password/", {"usable_password": "false", "unset-password": "1"}),
        admin.post(f"{url}delete/", {"post": "yes"}),
        post_bulk_delete(admin, "user", [admin.user, analyst], post="yes"),
    ):
        assert "No active admin would be left" in response.text
    assert User.objects.get(username="chief", role="admin", is_active=True).check_password("the old password")
    assert post_user_change(admin, admin.user, email="chief@example.org").status_code == 302


def test_one_of_two_admins_can_be_demoted_but_both_cannot_be_deleted(admin, create_user_client):
    deputy = create_user_client("deputy", "admin").user
    post_bulk_delete(admin, "user", [admin.user, deputy], post="yes")
    assert post_user_change(admin, admin.user, role="analyst").status_code == 302
    assert User.objects.get(role="admin") == deputy


@pytest.fixture
def locked_out_user():
    user = User.objects.create_user("analyst", password="the right password")
    assert [post_sign_in("a typo") for _ in range(10)][-1] == 429
    return user


def test_an_attempt_during_a_lockout_does_not_extend_it(locked_out_user):
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=10))
    assert post_sign_in("the right password") == 429
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=6))
    assert post_sign_in("the right password") == 302


def test_a_password_set_by_an_admin_ends_the_lockout(locked_out_user, admin):
    post_user_change(admin, locked_out_user, role="reviewer")
    assert post_sign_in("the right password") == 429
    fields = dict.fromkeys(["password1", "password2"], "a new password")
    admin.post(f"/admin/accounts/user/{locked_out_user.pk}/password/", fields)
    assert post_sign_in("a new password") == 302


def test_the_reset_page_reports_a_mail_outage_equally_for_every_address(client, settings):
    def use_smtp_port(port):
        options = {"host": "127.0.0.1", "port": port}
        settings.MAILERS = {"default": {"BACKEND": "django.core.mail.backends.smtp.EmailBackend", "OPTIONS": options}}

    User.objects.create_user("analyst", "analyst@example.org", "the old password")
    settings.CAN_EMAIL = True
    use_smtp_port(find_free_port())
    for name in ["nobody", *["analyst"] * 3]:
        response = client.post("/password/reset/", {"email": f"{name}@example.org"}, follow=True)
        assert (response.status_code, "no link was sent" in response.text) == (503, True)
        assert "on its way" not in response.text
    with run_mail_server() as server:
        use_smtp_port(server.port)
        assert "on its way" in client.post("/password/reset/", {"email": "analyst@example.org"}, follow=True).text
        assert [message["To"] for message in server.messages] == ["analyst@example.org"]


def test_resubmitting_the_token_form_creates_no_second_token(analyst_client):
    def fill_form():
        return {"name": "Camera", "request_id": analyst_client.get("/tokens/").context["form"]["request_id"].value()}

    form = fill_form()
    (secret,) = {re.search(r'id="secret">([^<]+)', analyst_client.post("/tokens/", form).text)[1] for _ in range(2)}
    assert Client().get("/api/sites", headers={"Authorization": f"Bearer {secret}"}).status_code == 200
    analyst_client.post(f"/tokens/{Token.objects.get().pk}/revoke/")
    assert "has been revoked" in analyst_client.post("/tokens/", form).text
    assert not Token.objects.exists()
    assert analyst_client.post("/tokens/", fill_form()).context["secret"] not in (None, secret)


def test_a_failed_job_can_be_dismissed(admin, analyst_client):
    for _ in range(3):
        post_photo(analyst_client)
    first, second, queued = Job.objects.order_by("pk")
    Job.objects.exclude(pk=queued.pk).update(state="failed", failure="Unreadable.", finished_at=format_hours_ago(0))
    assert analyst_client.post("/operations/", {"dismiss": first.pk}).status_code == 403
    assert f'name="dismiss" value="{second.pk},{first.pk},"' in admin.get("/operations/").text
    for expected_message in ("1 dismissed", "0 dismissed"):
        response = admin.post("/operations/", {"dismiss": f"{first.pk},{queued.pk},x"}, follow=True)
        assert expected_message in response.text
    assert list(response.context["page"]) == [second]
    assert "waterline_jobs_failed 1.0" in admin.get("/metrics").text
    assert "Unreadable." in analyst_client.get(first.submission.get_absolute_url()).text


def test_the_operations_and_token_pages_use_the_town_zone(admin):
    Options.objects.update_or_create(pk=Options.get_current().pk, defaults={"time_zone": "America/New_York"})
    post_photo(admin)
    admin.post("/tokens/", {"name": "Camera"})
    Job.objects.update(state="failed", finished_at="2025-01-01T01:30Z")
    Token.objects.update(created_at="2025-01-01T01:30Z")
    for url in ("/operations/", "/tokens/"):
        assert "31 Dec 2024, 20:30 EST" in admin.get(url).text
