"""Chat Completions on Azure, where the model's name is a deployment's."""

import os
from typing import Any

from harness.core.errors import InputError
from harness.providers.base import Provider, Server
from harness.providers.batch_services import BatchService
from harness.providers.openai_chat import OpenAIChat
from harness.providers.probe import Probe
from harness.spec import Spec

_API_VERSION = "2024-10-21"
_TOKEN_VARIABLE = "AZURE_OPENAI_AD_TOKEN"


class AzureChat(OpenAIChat):
    address_variable = "AZURE_OPENAI_ENDPOINT"
    key_variables = ("AZURE_OPENAI_API_KEY", _TOKEN_VARIABLE)
    vendor = "azure"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        if self.is_hosted:
            raise InputError(f"azure: needs your resource's address, in {self.address_variable} or --base-url.")
        self.is_hosted = True
        self.cap_field = "max_completion_tokens"

    def connect(self) -> Any:
        options = self.client_options()
        if self.key_variable == _TOKEN_VARIABLE:
            options["azure_ad_token"] = options.pop("api_key")
        return self.sdk.AsyncAzureOpenAI(
            azure_endpoint=self.address, azure_deployment=self.name, api_version=_version(), **options
        )

    @property
    def url(self) -> str:
        return f"{self.address.rstrip('/')}/openai/deployments/{self.name}{self.route}?api-version={_version()}"

    def start_of_key_header(self) -> str:
        return super().start_of_key_header() if self.key_variable == _TOKEN_VARIABLE else "api-key: "

    async def probe(self) -> Probe:
        return Probe(Server("Azure"), {})

    def batch_service(self) -> BatchService:
        return Provider.batch_service(self)


def _version() -> str:
    return os.environ.get("OPENAI_API_VERSION", _API_VERSION)
