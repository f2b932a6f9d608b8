"""The floor for any harness: the OpenAI SDK sending one ready-made prompt."""

import asyncio
import sys
from pathlib import Path

import openai


async def main(url, prompt, trials, concurrency):
    client, left = openai.AsyncOpenAI(base_url=url, api_key="unused"), iter(range(trials))

    async def worker():
        for _ in left:
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])

    await asyncio.gather(*(worker() for _ in range(concurrency)))


asyncio.run(main(sys.argv[1], Path(sys.argv[2]).read_text(), int(sys.argv[3]), int(sys.argv[4])))
