"""An OpenAI-compatible server that costs next to nothing. It prints its port, and serves until its input closes."""

import asyncio
import json
import re
import sys

DELAY = float(sys.argv[1])
HAS_A_CACHE = "cached" in sys.argv
CHOICE = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "I do not know."}}


async def serve(reader, writer):
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            size = re.search(rb"content-length: (\d+)", head, re.I)
            body = await reader.readexactly(int(size[1]) if size else 0)
            await asyncio.sleep(DELAY if body else 0)
            usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 5, "total_tokens": len(body) // 4 + 5}
            if HAS_A_CACHE:
                usage["prompt_tokens_details"] = {"cached_tokens": max(0, len(body) // 4 - 30)}
            reply = json.dumps({"id": "r", "model": "m", "choices": [CHOICE], "usage": usage}).encode()
            writer.write(
                b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
                % (len(reply), reply)
            )
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024, limit=1 << 24)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main())
