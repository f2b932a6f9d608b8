"""Google's Gemini, by its route that speaks Chat Completions."""

from dataclasses import replace

from harness.core.trial import Reply
from harness.providers.base import Provider, Server
from harness.providers.batch_services import BatchService
from harness.providers.bodies import tokens_at
from harness.providers.openai_chat import OpenAIChat
from harness.providers.probe import Probe
from harness.providers.wire import Json
from harness.spec import Spec


class Gemini(OpenAIChat):
    hosted_address = "https://generativelanguage.googleapis.com/v1beta/openai"
    address_variable = "GEMINI_BASE_URL"
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    borrows_its_sdk = True
    vendor = "google"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.cap_field = "max_tokens"

    async def probe(self) -> Probe:
        return Probe(Server(), {})

    def batch_service(self) -> BatchService:
        return Provider.batch_service(self)

    def read(self, response: Json) -> Reply:
        """Its thinking shows only as output that is billed and not counted as the completion's."""
        reply = super().read(response)
        has_hidden_output = (reply.output_tokens or 0) > tokens_at(response.get("usage"), "completion_tokens")
        return replace(reply, thought=reply.thought or has_hidden_output)
