"""The settings of an LLM, and the address and API key that follow from them."""

import ipaddress
import os
import re
from dataclasses import dataclass
from os import PathLike
from typing import NamedTuple
from urllib.parse import urlsplit

from taxograft.errors import TaxograftError

API_KEY_VARIABLE = "TAXOGRAFT_LLM_API_KEY"
MIN_CONTEXT_TOKENS = 2048

_OPENAI_URL = "https://api.openai.com/v1"
# There is no default for other names: a local model's prompts must not go to a hosted provider.
_URL_BY_MODEL_PATTERN = {
    r"gpt-\d|chatgpt-|o\d|ft:": _OPENAI_URL,
    r"claude-": "https://api.anthropic.com/v1",
    r"gemini-": "https://generativelanguage.googleapis.com/v1beta/openai",
}
_KEY_VARIABLE_BY_ORIGIN = {
    "https://api.openai.com": "OPENAI_API_KEY",
    "https://api.anthropic.com": "ANTHROPIC_API_KEY",
    "https://generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "https://api.mistral.ai": "MISTRAL_API_KEY",
    "https://openrouter.ai": "OPENROUTER_API_KEY",
}


class Limits(NamedTuple):
    context: int
    timeout: int
    concurrency: int


_HOSTED_LIMITS = Limits(context=128_000, timeout=600, concurrency=4)
# A local server has a small window, may run on a CPU, and queues the requests that it cannot start.
_LOCAL_LIMITS = Limits(context=8000, timeout=1800, concurrency=2)


@dataclass(frozen=True)
class LlmSettings:
    """An LLM behind an OpenAI-compatible endpoint, for `Placer(llm=...)`.

    Attributes:
        model: The model's name at the endpoint.
        url: The base URL, such as "http://localhost:11434/v1". The default is `OPENAI_BASE_URL`
            if that is set, or else the provider of a GPT, Claude or Gemini model.
        context: The context window in tokens. The default is 8,000 on loopback, else 128,000.
        budget: The maximum number of input and output tokens that one placer may use.
        export_path: A file for the unanswered requests, in the OpenAI Batch format. Nothing is
            sent.
        import_path: A file of responses in that format, which are read into the cache. Requests
            that it does not answer are sent only if `url` is set.
        timeout: The seconds to wait for a response. The default is 1,800 on loopback, else 600.
        concurrency: The maximum number of open requests. The default is 2 on loopback, else 4.
    """

    model: str
    url: str | None = None
    context: int | None = None
    budget: int | None = None
    export_path: str | PathLike[str] | None = None
    import_path: str | PathLike[str] | None = None
    timeout: int | None = None
    concurrency: int | None = None

    def __post_init__(self) -> None:
        if not self.model.strip():
            raise TaxograftError("The LLM's model name is empty.")
        minimums = {"context": MIN_CONTEXT_TOKENS, "budget": 0, "timeout": 1, "concurrency": 1}
        for name, minimum in minimums.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise TaxograftError(f"The LLM's {name} must be at least {minimum}, not {value}.")
        if self.base_url is None and not self.is_offline:
            raise TaxograftError(
                f"Give the address of the server that has the model {self.model!r} as --llm-url, "
                "such as http://localhost:11434/v1 for Ollama."
            )

    @property
    def is_offline(self) -> bool:
        """Whether responses come only from the cache and from batch files."""
        return self.export_path is not None or (self.import_path is not None and not self.url)

    @property
    def base_url(self) -> str | None:
        if url := self.url or os.environ.get("OPENAI_BASE_URL"):
            return _normalize_url(url)
        urls = _URL_BY_MODEL_PATTERN.items()
        return next((url for pattern, url in urls if re.match(pattern, self.model)), None)

    @property
    def is_local(self) -> bool:
        try:
            address = ipaddress.ip_address(self._host)
        except ValueError:
            return self._host == "localhost"
        return address.is_loopback or address.is_unspecified

    @property
    def is_openai(self) -> bool:
        return self._origin == _OPENAI_URL.removesuffix("/v1")

    @property
    def limits(self) -> Limits:
        defaults = _LOCAL_LIMITS if self.is_local else _HOSTED_LIMITS
        return Limits(*(getattr(self, name) or getattr(defaults, name) for name in Limits._fields))

    @property
    def key_variables(self) -> tuple[str, ...]:
        """The environment variables whose API key may be sent to `base_url`, by precedence."""
        provider_variable = _KEY_VARIABLE_BY_ORIGIN.get(self._origin)
        return (API_KEY_VARIABLE, provider_variable) if provider_variable else (API_KEY_VARIABLE,)

    def read_api_key(self) -> str:
        """Return the API key, or "" if none is set and the server may not need one."""
        for variable in self.key_variables:
            if key := os.environ.get(variable, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise TaxograftError(f"{variable} has a character that no API key has.")
                return key
        if self._origin in _KEY_VARIABLE_BY_ORIGIN:
            variables = " or ".join(self.key_variables)
            raise TaxograftError(f"{self._host} needs an API key. Set {variables}.")
        return ""

    def build_request_body(
        self, messages: list[dict[str, str]], max_tokens: int
    ) -> dict[str, object]:
        """Return the body of a chat completion request, with only parameters the server accepts."""
        # OpenAI's reasoning models reject max_tokens, and Ollama knows no other name for it.
        is_openai_model = self.is_openai or self._host.endswith(".azure.com")
        limit_name = "max_completion_tokens" if is_openai_model else "max_tokens"
        # Hosted reasoning models reject any temperature but their default.
        sampling = {"temperature": 0} if self.is_local else {}
        return {"model": self.model, "messages": messages, limit_name: max_tokens, **sampling}

    @property
    def _host(self) -> str:
        return urlsplit(self.base_url or "").hostname or ""

    @property
    def _origin(self) -> str:
        parts = urlsplit(self.base_url or "")
        return f"{parts.scheme}://{parts.netloc.lower()}".removesuffix(":443")


def _normalize_url(url: str) -> str:
    """Return the base URL. Errors do not quote `url`, which may contain a secret."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[\s\\]", url.strip()):
        raise TaxograftError("The LLM's URL must have the form http://localhost:11434/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise TaxograftError(
            "The LLM's URL must have no user name, password or query. "
            f"Put the API key in {API_KEY_VARIABLE}."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return f"{parts.scheme}://{parts.netloc}{path if parts.path.strip('/') else '/v1'}"
