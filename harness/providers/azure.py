"""Azure OpenAI: Chat Completions, at the address of the user's own resource."""

import os
from typing import Any

from harness.core.errors import InputError
from harness.providers.base import Server
from harness.providers.openai_chat import OpenAIChat
from harness.spec import Spec

_TOKEN_VARIABLE = "AZURE_OPENAI_AD_TOKEN"
_PLAIN_ROUTE = "/openai/v1"  # It takes OpenAI's own requests, with no deployment or version in the path.


class AzureChat(OpenAIChat):
    """The provider of `azure:`, whose name is that of a deployment."""

    address_variable = "AZURE_OPENAI_ENDPOINT"
    key_variables = ("AZURE_OPENAI_API_KEY", _TOKEN_VARIABLE)
    cloud_hosts = r"[\w.-]+\.((openai|cognitiveservices|services\.ai)\.azure|api\.cognitive\.microsoft)\.(com|us|cn)"
    borrows_its_sdk = True
    vendor = "azure"
    known_server = Server("Azure")
    batch_protocol = None

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        if self.is_hosted:
            raise InputError(f"azure: needs your resource's address, in {self.address_variable} or --base-url.")
        self.is_hosted = True
        self.cap_field = "max_completion_tokens"
        self._resource = self.address.removesuffix(_PLAIN_ROUTE).removesuffix("/openai")
        self._version = None if self.address.endswith(_PLAIN_ROUTE) else os.environ.get("OPENAI_API_VERSION")

    def connect(self) -> Any:
        options = self.client_options()
        if not self._version:
            return self.sdk.AsyncOpenAI(base_url=self._resource + _PLAIN_ROUTE, **options)
        if self.key_variable == _TOKEN_VARIABLE:
            options["azure_ad_token"] = options.pop("api_key")
        options |= {"azure_endpoint": self._resource, "azure_deployment": self.name, "api_version": self._version}
        return self.sdk.AsyncAzureOpenAI(**options)

    def url_of(self, route: str) -> str:
        if not self._version:
            return self._resource + _PLAIN_ROUTE + route
        return f"{self._resource}/openai/deployments/{self.name}{route}?api-version={self._version}"

    def start_of_key_header(self) -> str:
        is_a_bearer = not self._version or self.key_variable == _TOKEN_VARIABLE
        return super().start_of_key_header() if is_a_bearer else "api-key: "
