"""Get the completions of prompts from the cache, from batch files or from the endpoint."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.pool import ThreadPool
from threading import BoundedSemaphore
from typing import NamedTuple, TypeAlias

from taxograft.errors import ModelError
from taxograft.llm import batch_files
from taxograft.llm.budget import TokenBudget
from taxograft.llm.completions import Completion
from taxograft.llm.settings import LlmSettings
from taxograft.llm.tokens import estimate_tokens
from taxograft.utils.cache import Cache, compute_content_key
from taxograft.utils.progress import ProgressCallback

logger = logging.getLogger(__name__)

_CACHE_TABLE = "llm-responses"
# After this many requests in a row have failed, each with its retries, the rest are not sent.
MAX_CONSECUTIVE_FAILURES = 3
# The tokens that a chat template adds around the messages.
_TEMPLATE_TOKENS = 20


@dataclass(frozen=True)
class Prompt:
    instructions: str
    text: str
    expected_output_tokens: int
    max_output_tokens: int

    @property
    def messages(self) -> list[dict[str, str]]:
        return [
            {"role": "system", "content": self.instructions},
            {"role": "user", "content": self.text},
        ]

    @cached_property
    def input_tokens(self) -> int:
        return estimate_tokens(self.instructions) + estimate_tokens(self.text) + _TEMPLATE_TOKENS


class Failure(NamedTuple):
    """The reason why there is no usable response."""

    cause: str


Outcome: TypeAlias = Completion | Failure

_OVER_BUDGET = Failure("the token budget is used up")
_NOT_SENT = Failure("earlier requests failed")
_NOT_IMPORTED = Failure("its batch request has no response yet")


class Dispatcher:
    """Holds the budget and the exported requests of one placer. It is thread-safe."""

    def __init__(self, settings: LlmSettings, cache: Cache) -> None:
        self._settings, self._cache, self._budget = settings, cache, TokenBudget(settings.budget)
        self._request_slots = BoundedSemaphore(settings.limits.concurrency)
        self._exported_bodies: dict[str, dict[str, object]] = {}
        self._imported: dict[str, Completion] = {}
        if not settings.is_offline:
            from taxograft.llm.endpoint import Endpoint

            self._endpoint = Endpoint(settings)
        if settings.import_path is not None:
            self._imported, failures = batch_files.read_responses(settings.import_path)
            self._store_completions(self._imported)
            message = "Imported %d LLM response(s) from %s. %d request(s) had failed."
            logger.info(message, len(self._imported), settings.import_path, len(failures))
            if failures:
                logger.warning("The batch's first failure: %s.", failures[0])

    @property
    def exported_count(self) -> int:
        """The number of requests that have no response yet, and go to the export file."""
        return len(self._exported_bodies)

    def complete_prompts(
        self, prompts: Sequence[Prompt], usage: Counter[str], progress: ProgressCallback
    ) -> list[Outcome]:
        """Return an outcome for each prompt, and add the requests and tokens to `usage`.

        Raises:
            ModelError: If the endpoint rejects the URL, the API key or the model.
        """
        keys = [compute_content_key(self._settings.model, prompt.messages) for prompt in prompts]
        outcomes: dict[str, Outcome] = dict(self._load_completions(keys))
        usage.update(cached=len(outcomes), imported=len(outcomes.keys() & self._imported.keys()))
        pending = {key: p for key, p in zip(keys, prompts, strict=True) if key not in outcomes}
        if self._settings.is_offline:
            outcomes |= {key: self._export_prompt(key, p, usage) for key, p in pending.items()}
        elif pending:
            self._announce_requests(list(pending.values()))
            progress("Asking the LLM", 0, len(pending))
            for count, (key, outcome) in enumerate(self._send_prompts(pending, usage), 1):
                outcomes[key] = outcome
                progress("Asking the LLM", count, len(pending))
        return [outcomes[key] for key in keys]

    def finish_run(self, usage: Counter[str]) -> None:
        """Write the export file, and log `usage`."""
        if self._imported and not usage["imported"]:
            logger.warning(
                "No imported response matches a request. The taxonomy, the terms and the options "
                "must be the same as for the export."
            )
        if (path := self._settings.export_path) is not None:
            batch_files.write_requests(path, self._exported_bodies.copy())
            message = "Sent nothing. Wrote %d unanswered request(s), about %s input tokens, to %s."
            logger.info(message, len(self._exported_bodies), f"{usage['exported']:,}", path)
        else:
            logger.info(
                "LLM usage: %s input and %s output tokens in %d request(s), and %d from the cache.",
                *(f"{usage['input']:,}", f"{usage['output']:,}", usage["sent"], usage["cached"]),
            )

    def _announce_requests(self, prompts: Sequence[Prompt]) -> None:
        logger.info(
            "Sending %d request(s) to %s at %s: about %s input and %s output tokens.",
            *(len(prompts), self._settings.model, self._settings.base_url),
            f"{sum(prompt.input_tokens for prompt in prompts):,}",
            f"{sum(prompt.expected_output_tokens for prompt in prompts):,}",
        )

    def _export_prompt(self, key: str, prompt: Prompt, usage: Counter[str]) -> Failure:
        if self._settings.export_path is not None and key not in self._exported_bodies:
            if (reserved := self._reserve_tokens(prompt)) is None:
                return _OVER_BUDGET
            self._budget.settle_tokens(reserved, reserved)
            self._exported_bodies[key] = self._build_body(prompt, reserved)
            usage["exported"] += prompt.input_tokens
        return _NOT_IMPORTED

    def _send_prompts(
        self, prompts: dict[str, Prompt], usage: Counter[str]
    ) -> Iterator[tuple[str, Outcome]]:
        """Yield each key with its outcome, in the order of completion."""
        failure_count, items = 0, list(prompts.items())

        def send_item(item: tuple[str, Prompt]) -> tuple[str, Outcome, Counter[str]]:
            nonlocal failure_count
            with self._request_slots:
                if failure_count >= MAX_CONSECUTIVE_FAILURES:
                    return item[0], _NOT_SENT, Counter()
                try:
                    outcome, request_usage = self._send_prompt(*item)
                except ModelError:
                    failure_count = MAX_CONSECUTIVE_FAILURES
                    raise
                failure_count = failure_count + 1 if request_usage["failed"] else 0
                return item[0], outcome, request_usage

        # The first request goes alone, so that a wrong key or model costs one request.
        first_count = 0 if self._endpoint.has_responded else 1
        # Unlike an executor's, this pool's threads do not delay the exit after Ctrl-C.
        with ThreadPool(self._settings.limits.concurrency) as pool:
            for stage in (items[:first_count], items[first_count:]):
                for key, outcome, request_usage in pool.imap_unordered(send_item, stage):
                    usage.update(request_usage)
                    yield key, outcome

    def _send_prompt(self, key: str, prompt: Prompt) -> tuple[Outcome, Counter[str]]:
        from taxograft.llm.endpoint import MAX_RETRIES, LostResponseError, RequestError

        failure, usage = _OVER_BUDGET, Counter[str]()
        for _ in range(MAX_RETRIES + 1):
            if (reserved := self._reserve_tokens(prompt)) is None:
                break
            used = 0
            try:
                completion = self._endpoint.send_request(self._build_body(prompt, reserved))
                input_tokens = completion.input_tokens or prompt.input_tokens
                output_tokens = completion.output_tokens or estimate_tokens(completion.text)
                used = input_tokens + output_tokens
                # A later run with a larger budget must not inherit this truncation.
                is_limited = reserved < prompt.input_tokens + prompt.max_output_tokens
                if not (completion.is_truncated and is_limited):
                    self._store_completions({self._get_endpoint_key(key): completion})
                return completion, Counter(sent=1, input=input_tokens, output=output_tokens)
            except RequestError as error:
                used = reserved if error.may_be_billed else 0
                failure, usage = Failure(str(error)), Counter(failed=1)
                if not isinstance(error, LostResponseError):
                    break
            finally:
                self._budget.settle_tokens(reserved, used)
        return failure, usage

    def _reserve_tokens(self, prompt: Prompt) -> int | None:
        return self._budget.reserve_tokens(
            prompt.input_tokens + prompt.expected_output_tokens,
            prompt.input_tokens + prompt.max_output_tokens,
        )

    def _build_body(self, prompt: Prompt, reserved_tokens: int) -> dict[str, object]:
        max_output_tokens = reserved_tokens - prompt.input_tokens
        return self._settings.build_request_body(prompt.messages, max_output_tokens)

    def _get_endpoint_key(self, key: str) -> str:
        """Two servers may use one name for different models, so the key includes the URL."""
        return compute_content_key(self._settings.base_url, key)

    def _load_completions(self, keys: Sequence[str]) -> dict[str, Completion]:
        """Return the known completions by key. An imported one has precedence."""
        completions = {}
        for cache_keys in (list(map(self._get_endpoint_key, keys)), keys):
            for index, data in self._cache.load_values(_CACHE_TABLE, cache_keys).items():
                completions[keys[index]] = Completion.model_validate_json(data)
        return completions | {key: self._imported[key] for key in keys if key in self._imported}

    def _store_completions(self, completions: dict[str, Completion]) -> None:
        values = ((key, value.model_dump_json().encode()) for key, value in completions.items())
        self._cache.store_values(_CACHE_TABLE, values)
