"""Claude on Amazon Bedrock and on Google's Vertex AI: the Messages protocol, with each cloud's own credentials."""

import os
import re
from abc import abstractmethod
from functools import cached_property
from typing import Any
from urllib.parse import quote

from harness.core.errors import InputError, from_extra
from harness.providers.anthropic_messages import AnthropicMessages
from harness.providers.base import Server
from harness.providers.wire import Json
from harness.spec import Spec

_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_GENERATION = re.compile(r"claude-(?:[a-z]+-)?v?(\d)(?:-(\d)(?!\d))?")
_NEWEST = (99, 0)
_OLD_PROTOCOL, _LAST_ON_THE_OLD_PROTOCOL = "bedrock-2023-05-31", (4, 6)
_REGIONAL_PREMIUM, _FIRST_WITH_A_REGIONAL_PREMIUM = 1.1, (4, 5)
_VERTEX_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


def _generation_of(model: str) -> tuple[int, int] | None:
    """(4, 6) for claude-opus-4-6. None for a name that does not say, such as the ARN of a profile."""
    found = _GENERATION.search(model)
    return (int(found[1]), int(found[2] or 0)) if found else None


class Cloud(AnthropicMessages):
    """The base of the clouds. It uses a key in the environment, or else the cloud's own chain of credentials."""

    hosted_address = ""
    batch_protocol = None
    known_server = Server()

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.address = self.address or self.regional_address()
        self.is_hosted = True
        self.defaults.clear()

    @abstractmethod
    def regional_address(self) -> str:
        """Give the address of the service in the user's region."""

    @cached_property
    def key(self) -> str:
        """Empty if the cloud's own chain of credentials is used."""
        return "" if self._uses_the_chain else super().key

    @property
    def _uses_the_chain(self) -> bool:
        return self._is_vendors and not self.key_variable

    def protocol_headers(self) -> dict[str, str]:
        return {}

    def in_the_clouds_form(self, body: Json, without: tuple[str, ...]) -> Json:
        """Give the body with the protocol's version in it, and without what the address already says."""
        kept = {name: value for name, value in body.items() if name not in without}
        return {"anthropic_version": self.protocol_version} | kept


class Bedrock(Cloud):
    """The provider of `bedrock:`."""

    address_variable = "ANTHROPIC_BEDROCK_BASE_URL"
    key_variables = ("AWS_BEARER_TOKEN_BEDROCK",)
    cloud_hosts = (
        r"([\w-]+\.)?bedrock-runtime(-fips)?\.[a-z]{2}(-[a-z]+)+-\d\.((vpce\.)?amazonaws\.com(\.cn)?|api\.aws)"
    )
    vendor = "aws"

    @cached_property
    def protocol_version(self) -> str:
        is_older = (_generation_of(self.name) or _NEWEST) <= _LAST_ON_THE_OLD_PROTOCOL
        return _OLD_PROTOCOL if is_older else super().protocol_version

    def regional_address(self) -> str:
        return f"https://bedrock-runtime.{self._region}.amazonaws.com"

    def check(self) -> None:
        super().check()
        if self._region and not self.key and not self._signing_secrets:
            raise InputError(
                "bedrock: found no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                f"or {self.key_variables[0]}."
            )

    def connect(self) -> Any:
        options = self.client_options() | {"api_key": self.key or None}
        return self.sdk.AsyncAnthropicBedrock(base_url=self.address, aws_region=self._region, **options)

    def addressed(self, body: Json) -> tuple[str, Json]:
        action = "invoke-with-response-stream" if body.get("stream") else "invoke"
        return f"/model/{quote(self.name, safe=':')}/{action}", self.in_the_clouds_form(body, ("model", "stream"))

    def secrets(self) -> list[str]:
        return [*super().secrets(), *(self._signing_secrets if self._uses_the_chain else [])]

    @cached_property
    def _session(self) -> Any:
        boto3, errors = (from_extra(module, "bedrock") for module in ("boto3", "botocore.exceptions"))
        try:
            return boto3.Session()
        except errors.BotoCoreError as error:
            raise InputError(f"bedrock: {error}. Check AWS_PROFILE and ~/.aws/config.") from None

    @cached_property
    def _region(self) -> str:
        session = self._session
        region: str | None = os.environ.get("AWS_REGION") or session.region_name
        if not region:
            raise InputError("bedrock: needs a region. Set AWS_REGION, such as to us-east-1.")
        return region

    @cached_property
    def _signing_secrets(self) -> list[str]:
        errors = from_extra("botocore.exceptions", "bedrock")
        try:
            found = self._session.get_credentials()
            frozen = found and found.get_frozen_credentials()
        except (errors.BotoCoreError, errors.ClientError) as error:
            advice = "With SSO, run `aws sso login`."
            raise InputError(f"bedrock: cannot use the AWS credentials. {error}. {advice}") from None
        return [frozen.secret_key, frozen.token or ""] if frozen else []


class Vertex(Cloud):
    """The provider of `vertex:`."""

    address_variable = "ANTHROPIC_VERTEX_BASE_URL"
    key_variables = ("CLOUDSDK_AUTH_ACCESS_TOKEN",)
    cloud_hosts = r"([\w-]+-)?aiplatform(-[\w-]+\.p|\.\w+\.rep)?\.googleapis\.com"
    vendor = "google"

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        if self._region != "global" and (_generation_of(name) or _NEWEST) >= _FIRST_WITH_A_REGIONAL_PREMIUM:
            self.price_factor = _REGIONAL_PREMIUM

    def regional_address(self) -> str:
        return "https://" + _VERTEX_HOSTS.get(self._region, f"{self._region}-aiplatform.googleapis.com")

    def check(self) -> None:
        super().check()
        self.secrets()  # Finding them signs in.
        self.addressed({})  # This finds the project.

    def connect(self) -> Any:
        options = self.client_options()
        del options["api_key"]
        options |= {"access_token": self.key} if self.key else {"credentials": self._signed_in[0]}
        options |= {"base_url": self.address, "region": self._region, "project_id": self._project}
        return self.sdk.AsyncAnthropicVertex(**options)

    def addressed(self, body: Json) -> tuple[str, Json]:
        action = "streamRawPredict" if body.get("stream") else "rawPredict"
        place = f"/v1/projects/{self._project}/locations/{self._region}"
        route = f"{place}/publishers/anthropic/models/{quote(self.name, safe='@')}:{action}"
        return route, self.in_the_clouds_form(body, ("model",))

    def secrets(self) -> list[str]:
        return [*super().secrets(), self._signed_in[0].token if self._uses_the_chain else ""]

    @property
    def _region(self) -> str:
        return os.environ.get("CLOUD_ML_REGION") or "global"

    @cached_property
    def _project(self) -> str:
        project = os.environ.get("ANTHROPIC_VERTEX_PROJECT_ID") or os.environ.get("GOOGLE_CLOUD_PROJECT")
        if not project and self._uses_the_chain:
            project = self._signed_in[1]
        if not project:
            raise InputError("vertex: needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID.")
        return project

    @cached_property
    def _signed_in(self) -> tuple[Any, str | None]:
        """Google's application default credentials, with a fresh token, and the project that they name."""
        auth, transport = (from_extra(module, "vertex") for module in ("google.auth", "google.auth.transport.requests"))
        try:
            credentials, project = auth.default(scopes=[_GOOGLE_SCOPE])
            credentials.refresh(transport.Request())
        except auth.exceptions.GoogleAuthError as error:
            raise InputError(
                f"vertex: cannot get Google credentials ({type(error).__name__}). Run `gcloud auth application-default "
                "login`, or set GOOGLE_APPLICATION_CREDENTIALS to a service account's file."
            ) from None
        return credentials, project
