"""Schemas and parameter types that the API's endpoints share."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from django.db.models import QuerySet
from ninja import Path, Query
from pydantic import BaseModel, Field, model_validator

from webapp.core.validation import Id, require_storable_text

PathId = Path[Id]
_PAGE_SIZE_LIMITS: dict[str, Any] = {"ge": 1, "le": 1000}
PageSize = Annotated[int, Query(**_PAGE_SIZE_LIMITS)]


class RequestSchema(BaseModel, extra="forbid"):
    """The base of request bodies. It rejects unknown fields and text that the database cannot store."""

    @model_validator(mode="after")
    def _validate_text(self) -> Self:
        require_storable_text(dict(self))
        return self


class ErrorResponse(BaseModel):
    """The body of an error response."""

    detail: str


class Page[Item](BaseModel):
    """One page of a cursor-paginated list."""

    items: list[Item]
    next: str | None = Field(description="Send it as `after` for the next page. Null on the last.")


class PaginationQuery(BaseModel):
    """Query parameters for pagination by primary key."""

    after: Id | None = None
    limit: int = Field(100, **_PAGE_SIZE_LIMITS)

    def paginate_rows[Item](self, rows: QuerySet[Any, Any], serialize: Callable[[Any], Item]) -> dict[str, Any]:
        """Return a Page of `serialize(row)`, oldest first, so that a client misses no row inserted during iteration."""
        page_rows = list(rows.filter(pk__gt=self.after or 0).order_by("pk")[: self.limit + 1])
        last_pk = page_rows[self.limit - 1].pk if len(page_rows) > self.limit else None
        return {"items": [serialize(row) for row in page_rows[: self.limit]], "next": last_pk and str(last_pk)}


def describe_file_response(*content_types: str) -> dict[str, Any]:
    """Return the `openapi_extra` for an endpoint that responds with a file of one of `content_types`."""
    return {
        "responses": {200: {"description": "The file", "content": {content_type: {} for content_type in content_types}}}
    }
