"""One HTTP exchange through an SDK's client: the body out, the JSON or the stream back, and what may go wrong.

httpx2 is imported where it is used, so that reading a provider's options does not load it.
"""

import base64
import json
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, cast
from urllib.parse import urlsplit

from harness.core.errors import InputError, from_extra
from harness.providers.base import MAX_REPLY_BYTES, Failure, Kind
from harness.providers.failures import classify, classify_embedded

Json = dict[str, Any]

END_OF_STREAM = "done"  # The type of the event that stands for OpenAI's closing [DONE].

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)  # From a body of the wrong shape.
_HARMLESS_HEADERS = ("host", "content-", "accept", "user-agent", "anthropic-version")
_UNTRUSTED = "If you trust it, name its certificate authority's file in SSL_CERT_FILE."


@cache
def trust() -> ssl.SSLContext:
    """Give the one TLS context, which is slow enough to make to be worth sharing."""
    import httpx2

    return httpx2.create_ssl_context()


@contextmanager
def reading_the_environment() -> Iterator[None]:
    """Explain a bad variable for proxies or certificates, which making an HTTP client reads."""
    import httpx2

    try:
        yield
    except (ValueError, httpx2.InvalidURL):  # Its message may hold the proxy's password.
        raise InputError(
            "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY is not an http://, https:// or socks5:// address."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot load the certificates in SSL_CERT_FILE or SSL_CERT_DIR: {error}.") from None


def is_same_server(url: str, address: str) -> bool:
    """Say whether a URL has an address's scheme, host and port, or is its host by https."""
    theirs, ours = urlsplit(url), urlsplit(address)
    is_secured = theirs.scheme == "https" and theirs.port is None and ours.port in (None, 80, 443)
    return theirs.hostname == ours.hostname and (is_secured or (theirs.scheme, theirs.port) == (ours.scheme, ours.port))


def transport(sdk: Any, addresses: Sequence[str]) -> Json:
    """Give an SDK client's keywords for its timeout and its HTTP client. Only `addresses` get its keys."""
    import httpx2

    async def withhold_the_keys(request: Any) -> None:
        """A redirect would take any header but Authorization with it."""
        if not any(is_same_server(str(request.url), address) for address in addresses):
            for name in [name for name in request.headers if not name.startswith(_HARMLESS_HEADERS)]:
                del request.headers[name]

    with reading_the_environment():
        client = sdk.DefaultAsyncHttpxClient(verify=trust(), event_hooks={"request": [withhold_the_keys]})
    return {"timeout": httpx2.Timeout(None, connect=10), "http_client": client}


async def post(
    client: Any,
    route: str,
    body: bytes,
    assemble: Callable[[AsyncIterator[Json]], Awaitable[Json]],
    *,
    keeps_alive: bool = True,
) -> Json:
    """Send a body, and give the response. If that is a stream, `assemble` joins its events."""
    import httpx2

    options = {} if keeps_alive else {"headers": {"Connection": "close"}}
    # stream=True lets us cut off an endless reply.
    response = await client.post(route, content=body, cast_to=httpx2.Response, stream=True, options=options)
    try:
        if "event-stream" in response.headers.get("content-type", ""):
            return await assemble(_events(response))
        if "amazon.eventstream" in response.headers.get("content-type", ""):
            return await assemble(_amazons_events(response))
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                raise Failure.oversized()
        return cast(Json, json.loads(content))
    finally:
        await response.aclose()


async def _events(response: Any) -> AsyncIterator[Json]:
    import httpx2

    has_begun = False
    async for event in httpx2.EventSource(response, max_event_size=MAX_REPLY_BYTES):
        # Each event wraps a few characters in much JSON, so here the limit only stops a stream that never ends.
        if response.num_bytes_downloaded > 10 * MAX_REPLY_BYTES:
            raise Failure.oversized()
        if event.data.startswith("[DONE]"):
            yield {"type": END_OF_STREAM}
        elif event.data.strip() and event.event not in ("ping", "keepalive"):
            fields = json.loads(event.data)
            if event.event == "error" or fields.get("error"):
                raise classify_embedded(fields.get("error") or fields, may_be_billed=has_begun)
            has_begun = True
            yield {"type": event.event} | fields


async def _amazons_events(response: Any) -> AsyncIterator[Json]:
    """Bedrock puts each event in a binary frame. The SDK unpacks those only for its typed calls."""
    frames = from_extra("botocore.eventstream", "bedrock").EventStreamBuffer()
    has_begun = False
    async for chunk in response.aiter_bytes():
        if response.num_bytes_downloaded > 10 * MAX_REPLY_BYTES:
            raise Failure.oversized()
        frames.add_data(chunk)
        for frame in frames:
            fields = json.loads(frame.payload)
            event = json.loads(base64.b64decode(fields["bytes"])) if "bytes" in fields else {"error": fields}
            if event.get("error"):
                error = {"type": frame.headers.get(":exception-type")} | event["error"]
                raise classify_embedded(error, may_be_billed=has_begun)
            has_begun = True
            yield event


def errors(sdk: Any) -> tuple[type[Exception], ...]:
    """Give the exceptions that a call through an SDK may raise."""
    import httpx2

    return sdk.APIError, httpx2.HTTPError, *_MALFORMED


def as_failure(error: Any, sdk: Any, address: str) -> Failure:
    """Turn one of those exceptions into a failure."""
    import httpx2

    if isinstance(error, sdk.APIStatusError) and error.status_code != 200:
        return classify(error.status_code, error.response.text, error.response.headers)
    if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return unreachable(error.__cause__, address)
    if isinstance(error, sdk.APIConnectionError | httpx2.HTTPError):
        return Failure(Kind.TRANSIENT, f"The connection broke: {error.__cause__ or error!r}")
    if isinstance(error, sdk.APIError):
        return classify_embedded(error.body)
    return Failure(Kind.TRANSIENT, f"The server answered 200, but not with a reply ({type(error).__name__}).")


def unreachable(error: BaseException, address: str) -> Failure:
    """Give the failure of a connection that could not be made, with its likely cause."""
    from urllib.request import getproxies, proxy_bypass

    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Failure(Kind.UNREACHABLE, f"The certificate of {address} is not trusted: {cause}", advice=_UNTRUSTED)
    if cause:
        advice = "If the server has no TLS, write http:// and not https://."
        return Failure(Kind.UNREACHABLE, f"Cannot connect to {address} by TLS: {cause}", advice=advice)
    parts = urlsplit(address)
    schemes = [scheme for scheme in (parts.scheme, "all") if scheme in getproxies()]
    if schemes and not proxy_bypass(parts.hostname or ""):
        advice = "Check the proxy, or add the host to NO_PROXY."
        message = f"Cannot connect to {address} through the proxy in {schemes[0].upper()}_PROXY."
        return Failure(Kind.UNREACHABLE, message, advice=advice)
    return Failure(Kind.UNREACHABLE, f"Cannot connect to {address}.", advice="Check the address and the server.")
