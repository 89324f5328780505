"""The options that select the user's LLM."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

import taxograft
from taxograft.cli.options import check_output, expand_option_group
from taxograft.errors import InputError, TaxograftError


@dataclass(frozen=True)
class LlmArguments:
    llm: Annotated[
        str | None,
        Option(metavar="MODEL", help="Send the taxonomy and the terms to this LLM: docs/llm.md."),
    ] = None
    llm_url: Annotated[
        str | None,
        Option(metavar="URL", help="Its OpenAI-compatible API, such as http://localhost:11434/v1."),
    ] = None
    llm_context: Annotated[
        int | None,
        Option(metavar="TOKENS", help="Its context window: 8,000 on loopback, else 128,000."),
    ] = None
    llm_budget: Annotated[
        int | None, Option(metavar="TOKENS", help="The most input and output tokens to use in all.")
    ] = None
    llm_export: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write unanswered requests as a batch file, and send nothing."),
    ] = None
    llm_import: Annotated[
        Path | None, Option(metavar="FILE", help="Read a batch's responses into the cache.")
    ] = None
    llm_timeout: Annotated[
        int | None, Option(metavar="SECONDS", help="How long to wait for one response.")
    ] = None
    llm_concurrency: Annotated[
        int | None, Option(metavar="N", help="The most requests to have open at once.")
    ] = None

    def build_settings(
        self, *inputs: str | None, output: Path | None = None
    ) -> "taxograft.LlmSettings | None":
        """Return the `llm` argument of `Placer`. No batch file may replace or be another file."""
        if self.llm is None:
            if names := [name for name, value in asdict(self).items() if value is not None]:
                raise TaxograftError(f"--{names[0].replace('_', '-')} needs --llm MODEL.")
            return None
        batch_paths = [path for path in (self.llm_export, self.llm_import) if path]
        if output and os.path.realpath(output) in map(os.path.realpath, batch_paths):
            raise InputError(output, "this is also the LLM's batch file. Give it another name.")
        if self.llm_export is not None:
            check_output(self.llm_export, *inputs, str(self.llm_import or ""))
        return taxograft.LlmSettings(
            self.llm,
            url=self.llm_url,
            context=self.llm_context,
            budget=self.llm_budget,
            export_path=self.llm_export,
            import_path=self.llm_import,
            timeout=self.llm_timeout,
            concurrency=self.llm_concurrency,
        )


with_llm_options = expand_option_group(LlmArguments)
