"""Assembles the API: its routers, error responses, OpenAPI document and URL patterns."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, RawPostDataException
from django.urls import URLPattern, path, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI, Swagger
from ninja.errors import ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.security import django_auth

from ml.errors import BadInputError
from webapp.api import alerts, batches, imports, photos, readings, recordings, sites, tokens
from webapp.api.auth import TokenAuth
from webapp.api.schemas import ErrorResponse

ERROR_DESCRIPTIONS = {
    400: "The request does not match the schema",
    401: "There is no valid token",
    403: "The token lacks permission",
    404: "The resource does not exist, or belongs to another team",
    409: "The request conflicts with the resource's state",
    422: "The request is well formed, but its content is invalid",
    503: "The database is unavailable. Retry later",
    507: "The server's disk is full",
}


class WaterlineApi(NinjaAPI):
    """A NinjaAPI whose OpenAPI document includes the shared error responses."""

    def get_openapi_schema(self, **kwargs: Any) -> OpenAPISchema:
        """Return the OpenAPI document, with ERROR_DESCRIPTIONS on every operation and non-nullable form fields."""
        schema = super().get_openapi_schema(**kwargs)
        schema["components"]["schemas"][ErrorResponse.__name__] = ErrorResponse.model_json_schema()
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{ErrorResponse.__name__}"}}}
        for operation in (operation for methods in schema["paths"].values() for operation in methods.values()):
            error_responses = {
                status: {"description": text, "content": content} for status, text in ERROR_DESCRIPTIONS.items()
            }
            operation["responses"] = error_responses | operation["responses"]
            form = operation.get("requestBody", {}).get("content", {}).get("multipart/form-data", {})
            for field in form.get("schema", {}).get("properties", {}).values():  # form fields cannot be null
                field |= field.pop("anyOf", [{}])[0]
        return schema

    def get_openapi_operation_id(self, operation: Any) -> str:
        """Return the view function's name, without its module."""
        return str(operation.view_func.__name__)


api = WaterlineApi(
    title="Waterline",
    version="1",
    auth=[TokenAuth(), django_auth],
    docs=Swagger(settings={"validatorUrl": None}),
    urls_namespace="api",
)
for module in (photos, batches, readings, sites, imports, alerts, recordings, tokens):
    api.add_router("", module.router)


@api.exception_handler(BadInputError)
def _handle_bad_input(request: HttpRequest, error: BadInputError) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=422)


@api.exception_handler(ValidationError)
def _handle_validation_error(request: HttpRequest, error: ValidationError) -> HttpResponse:
    """Respond with 422 if only custom validators failed, or with 400 if the request violates the schema."""
    messages = (f"{'.'.join(map(str, detail['loc'][1:]))}: {detail['msg']}." for detail in error.errors)
    matches_schema = all(detail["type"] == "value_error" for detail in error.errors)
    return api.create_response(request, {"detail": " ".join(messages)}, status=422 if matches_schema else 400)


@api.exception_handler(RawPostDataException)
def _handle_non_json_body(request: HttpRequest, _: RawPostDataException) -> HttpResponse:
    return api.create_response(request, {"detail": "This call takes JSON, not a form."}, status=400)


@csrf_exempt
@login_not_required
def _handle_unknown_path(request: HttpRequest) -> HttpResponse:
    """Respond with a JSON 404 for a path under /api/ that no endpoint matches."""
    return api.on_exception(request, Http404())


endpoints = api.urls
for endpoint in endpoints[0]:  # each authenticates by itself, and must not redirect to the login page
    if isinstance(endpoint, URLPattern):
        login_not_required(endpoint.callback)

urlpatterns = [
    path("api/", endpoints),
    re_path("^api/", _handle_unknown_path),
    path("tokens/", tokens.manage_tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", tokens.revoke_token, name="revoke_token"),
]
