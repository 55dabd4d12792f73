"""JSON answers, and errors in the form that each family of client expects."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from safe_dialog.errors import InputError, TooLong

_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_GOOGLE_STATUS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}
_GOOGLE_DETAILS = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # As ASCII, since a client's text may hold a lone surrogate, which UTF-8 can't.
        return json.dumps(content, separators=(",", ":")).encode()


class ErrorBody(BaseModel):
    error: dict[str, Any]


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request is at fault, or must wait."},
    "5XX": {"model": ErrorBody, "description": "The upstream or the classifier failed."},
}


class HttpError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers

    def openai(self) -> dict[str, Any]:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _OPENAI_TYPES.get(self.status, usual)
        return {"error": {"message": str(self), "type": kind, "param": None, "code": self.code}}

    def google(self) -> dict[str, Any]:
        details = [{"@type": _GOOGLE_DETAILS, "errorType": self.code or "INVALID_REQUEST"}]
        error = {
            "code": self.status,
            "message": str(self),
            "status": _GOOGLE_STATUS.get(self.status, "INVALID_ARGUMENT"),
            "details": details if self.status in (400, 413) else [],
        }
        return {"error": error}

    def response(self, path: str) -> Json:
        googles = path.startswith(("/v1alpha1/", "/$discovery/"))
        return Json(self.google() if googles else self.openai(), self.status, self.headers)


def as_http_error(error: Exception) -> HttpError:
    if isinstance(error, HttpError):
        return error
    if isinstance(error, TooLong):
        return HttpError(413, str(error), "context_length_exceeded")
    if isinstance(error, HTTPException):
        return HttpError(error.status_code, str(error.detail), headers=error.headers)
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if part != "body")
        if first["type"] == "json_invalid" or not place:
            return HttpError(400, "The body must be a JSON object, in UTF-8.")
        return HttpError(400, f"{place[:200]}: {first['msg']}.")
    return HttpError(400 if isinstance(error, InputError) else 503, str(error))
