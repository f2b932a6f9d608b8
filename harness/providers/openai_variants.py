"""The services and routes that speak Chat Completions with a difference."""

import os
from dataclasses import replace
from typing import Any

from harness.core.errors import InputError
from harness.core.trial import Reply, Trial
from harness.providers.base import Server
from harness.providers.openai_chat import OpenAIChat
from harness.providers.probe import Probe
from harness.providers.remote import tokens_at
from harness.providers.wire import Json
from harness.spec import Spec

_API_VERSION = "2024-10-21"
_TOKEN_VARIABLE = "AZURE_OPENAI_AD_TOKEN"


class Completions(OpenAIChat):
    unused_options = ("cache_marks",)
    route = "/completions"
    max_output_tokens = 64

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.cap_field = "max_tokens"
        self.marks_cache = False

    @classmethod
    def takes_plain_text(cls, spec: Spec) -> bool:
        return True

    def prompt(self, trial: Trial) -> Json:
        return {"prompt": trial.text}


class Gemini(OpenAIChat):
    hosted_address = "https://generativelanguage.googleapis.com/v1beta/openai"
    address_variable = "GEMINI_BASE_URL"
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    borrows_its_sdk = True
    vendor = "google"
    batch_protocol = None

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.cap_field = "max_tokens"

    async def probe(self) -> Probe:
        return Probe(Server(), {})

    def read(self, response: Json) -> Reply:
        """Its thinking shows only as output that is billed and not counted as the completion's."""
        reply = super().read(response)
        has_hidden_output = (reply.output_tokens or 0) > tokens_at(response.get("usage"), "completion_tokens")
        return replace(reply, thought=reply.thought or has_hidden_output)


class AzureChat(OpenAIChat):
    address_variable = "AZURE_OPENAI_ENDPOINT"
    key_variables = ("AZURE_OPENAI_API_KEY", _TOKEN_VARIABLE)
    vendor = "azure"
    batch_protocol = None

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        if self.is_hosted:
            raise InputError(f"azure: needs your resource's address, in {self.address_variable} or --base-url.")
        self.is_hosted = True
        self.cap_field = "max_completion_tokens"
        self._speaks_plainly = self.address.rstrip("/").endswith("/openai/v1")
        """Such an address takes OpenAI's own requests, with no deployment or version in the path."""

    def connect(self) -> Any:
        if self._speaks_plainly:
            return super().connect()
        options = self.client_options()
        if self.key_variable == _TOKEN_VARIABLE:
            options["azure_ad_token"] = options.pop("api_key")
        return self.sdk.AsyncAzureOpenAI(
            azure_endpoint=self.address, azure_deployment=self.name, api_version=_version(), **options
        )

    def url_of(self, route: str) -> str:
        of_the_deployment = f"/openai/deployments/{self.name}{route}?api-version={_version()}"
        return super().url_of(route if self._speaks_plainly else of_the_deployment)

    def start_of_key_header(self) -> str:
        is_a_bearer = self._speaks_plainly or self.key_variable == _TOKEN_VARIABLE
        return super().start_of_key_header() if is_a_bearer else "api-key: "

    async def probe(self) -> Probe:
        return Probe(Server("Azure"), {})


def _version() -> str:
    return os.environ.get("OPENAI_API_VERSION", _API_VERSION)
