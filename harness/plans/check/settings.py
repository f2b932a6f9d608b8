"""The settings to try for each cause, on each engine. Under None stands what to try on any other."""

from harness.client.window import window_setting
from harness.plans.check import Cause

_OF_POSITIONS_AND_PRECISION: dict[str | None, str] = {
    "llama.cpp": "the model's own RoPE (no --rope-freq-base or --rope-scaling), and f16 for --cache-type-k and -v",
    "vLLM": "the model's own RoPE (no --hf-overrides), --kv-cache-dtype auto, and --dtype bfloat16",
    "SGLang": "the model's own RoPE (no --json-model-override-args), and --kv-cache-dtype auto",
    "Ollama": "OLLAMA_KV_CACHE_TYPE=f16, and OLLAMA_FLASH_ATTENTION=0",
    "LM Studio": "the model's own RoPE, and no KV cache quantisation, in its load settings",
    "TGI": "no --rope-scaling and no --kv-cache-dtype",
    "mlx-lm": "no --kv-bits",
    None: "the model's own RoPE scaling, an unquantised KV cache, and the right chat template",
}
_TO_TRY: dict[Cause, dict[str | None, str]] = {
    "degenerate": _OF_POSITIONS_AND_PRECISION,
    "recall": _OF_POSITIONS_AND_PRECISION,
    "sees_only_the_end": {
        "llama.cpp": "--no-context-shift, --swa-full, and a higher -c",
        "vLLM": "no sliding_window in the model's config or --hf-overrides, and --disable-hybrid-kv-cache-manager",
        "SGLang": "no --allow-auto-truncate, and --disable-hybrid-swa-memory",
        "Ollama": "a higher OLLAMA_CONTEXT_LENGTH",
        "LM Studio": "a higher context length, and an overflow policy that stops at the limit",
        None: "no sliding window, context shift or rotating KV cache, and no proxy that trims prompts",
    },
    "crash": {
        "llama.cpp": "a lower --ubatch-size, -c or --n-gpu-layers",
        "vLLM": "a lower --max-num-batched-tokens or --gpu-memory-utilization",
        "SGLang": "a lower --chunked-prefill-size or --mem-fraction-static",
        "Ollama": "OLLAMA_NUM_PARALLEL=1, or a lower OLLAMA_CONTEXT_LENGTH",
        "LM Studio": "a lower evaluation batch size, GPU offload or context length",
        "TGI": "a lower --max-batch-prefill-tokens",
        "mlx-lm": "a lower --prefill-step-size",
        None: "a smaller prefill batch or more free memory, and a longer timeout in any proxy",
    },
    "cache": {
        "llama.cpp": "--no-cache-prompt",
        "vLLM": "--no-enable-prefix-caching",
        "SGLang": "--disable-radix-cache",
        None: "turning off the prefix cache, and any cache of replies in a gateway",
    },
}


def settings_to_try(cause: Cause, engine: str | None) -> str:
    """Give the words that follow "try"."""
    if cause in ("refused", "truncated"):
        return f"a higher context length ({window_setting(engine)}), and look for a limit in any proxy"
    return _TO_TRY[cause].get(engine) or _TO_TRY[cause][None]
