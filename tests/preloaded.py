"""What every forked command starts with."""

import gc
import os

import openai  # noqa: F401

import harness.cli.flags
import harness.cli.running
from harness.client import client
from harness.providers import wire
from harness.runner import schedule

client.FIRST_PAUSE_SECONDS = 0.01
schedule.GRACE_SECONDS = 1.0
harness.forecast(harness.Spec(model="openai:m", lengths=300, trials=1))
wire.trust()
if "PROMISES_FOLDER" in os.environ:  # Only that test runs both protocols in processes, and this SDK is slow to load.
    import anthropic  # noqa: F401
gc.freeze()
