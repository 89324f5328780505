"""Write requests, and read responses, in the JSON Lines format of the OpenAI Batch API."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from pydantic import BaseModel, JsonValue, ValidationError

from taxograft.errors import InputError
from taxograft.llm.completions import Completion, ResponseBody, ResponseError
from taxograft.utils.files import open_output


class _Response(BaseModel):
    status_code: int = 200
    body: JsonValue = None


class _ResponseLine(BaseModel):
    custom_id: str
    response: _Response | None = None
    error: JsonValue = None

    def parse_body(self) -> ResponseBody:
        if self.error or not self.response:
            return ResponseBody(error=self.error)
        status, body = self.response.status_code, self.response.body
        if status == 200:
            return ResponseBody.model_validate(body)
        error = body.get("error") if isinstance(body, dict) else None
        return ResponseBody(error=error or body or f"HTTP {status}")


def write_requests(path: str | PathLike[str], bodies: Mapping[str, Mapping[str, object]]) -> None:
    """Write each request body, with its key as the `custom_id`."""
    with open_output(path) as file:
        for key, body in bodies.items():
            record = {
                "custom_id": key,
                "method": "POST",
                "url": "/v1/chat/completions",
                "body": body,
            }
            file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")


def read_responses(path: str | PathLike[str]) -> tuple[dict[str, Completion], list[str]]:
    """Return the completions by `custom_id`, and the cause of each request that failed."""
    try:
        text = Path(path).read_text("utf-8-sig")
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror}).") from error
    except UnicodeDecodeError as error:
        raise InputError(path, "a batch response file must be UTF-8 text.") from error
    completions, failures = {}, {}
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = _ResponseLine.model_validate_json(line)
            if not (record.response or record.error):
                message = "this line has no response. Import the batch's output, not its requests."
                raise InputError(path, message, line_number)
            completions[record.custom_id] = Completion.from_body(record.parse_body())
        except ResponseError as error:
            failures[record.custom_id] = str(error)
        except ValidationError as error:
            first_error = error.errors()[0]
            cause = " ".join([".".join(map(str, first_error["loc"])), first_error["msg"].lower()])
            message = f"this is not a response in the OpenAI Batch format ({cause.strip()})."
            raise InputError(path, message, line_number) from error
    return completions, [cause for key, cause in failures.items() if key not in completions]
