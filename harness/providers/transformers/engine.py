"""A loaded model. It reads a prompt, says where its last token looks, and writes a reply.

All but the last token of a prompt go through the library's fast attention, and into a cache that the next prompt may
share. Only the last token, and the reply, ever need the attention's weights. So memory is linear in the length.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch
import transformers
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from harness.core.errors import InputError
from harness.providers.speed import Stopwatch
from harness.providers.transformers.cures import Steering
from harness.providers.transformers.prompt import Shares

_TOKENS_AT_ONCE = 512
_SAFELY = {"trust_remote_code": False, "local_files_only": True}
_ROPES_THAT_DEPEND_ON_THE_LENGTH = ("'dynamic'", "'longrope'")
_STEERED = "ucurve_steered"


class Written(NamedTuple):
    """What the model wrote for one prompt."""

    text: str
    tokens: int
    is_finished: bool
    reused_tokens: int  # Of the prompt, from the one before.
    speed: dict[str, float]


class Engine:
    """A loaded model with its tokenizer, and the cache of the last prompt that it read."""

    def __init__(self, folder: Path, dtype: str | None) -> None:
        transformers.logging.disable_progress_bar()
        config = transformers.AutoConfig.from_pretrained(folder, **_SAFELY)
        self.is_encoder_decoder: bool = config.is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if self.is_encoder_decoder else transformers.AutoModelForCausalLM
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        dtype = dtype or ("float32" if device.type == "cpu" else "auto")
        self.model = kind.from_pretrained(folder, dtype=dtype, use_safetensors=True, **_SAFELY).to(device)
        self.model.generation_config = _greedy(self.model.generation_config)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFELY)
        self.dtype = str(self.model.dtype).removeprefix("torch.")
        self._config = self.model.config.get_text_config()
        self.window: int | None = getattr(self._config, "max_position_embeddings", None)
        self._shares_prefixes = not self.is_encoder_decoder and _can_share_prefixes(self._config)
        self._cache = DynamicCache()
        self._cached_ids: list[int] = []
        self._last_answered: list[int] = []

    def attention(self, ids: list[int]) -> Shares:
        """Give the share of the last token's attention that each token gets, as a mean over heads and layers.

        For an encoder-decoder, it is that of the decoder's first step.
        """
        with torch.no_grad():
            layers = self._cross_attention(ids) if self.is_encoder_decoder else self._self_attention(ids)
        rows = [weights[0, :, -1].float().mean(0) for weights in layers or () if weights is not None]
        if not rows:
            raise InputError("This model shows no attention, so --attention and --cure cannot work with it.")
        # A layer with a sliding window may have kept only the last tokens.
        rows = [torch.nn.functional.pad(row, (len(ids) - len(row), 0)) for row in rows]
        return cast(Shares, torch.stack(rows).mean(0).cpu().double().numpy())

    def generate(
        self, ids: list[int], cap: int, has_ended: Callable[[str], bool] | None = None, steering: Steering | None = None
    ) -> Written:
        reused = _shared_start(self._last_answered, ids) if self._shares_prefixes else 0
        in_the_cache = _shared_start(self._cached_ids, ids) if self._shares_prefixes else 0
        reused = min(reused, in_the_cache)
        stopwatch = Stopwatch()
        start = 1 if self.is_encoder_decoder else len(ids)

        def text_of(output: torch.Tensor) -> str:
            return str(self.tokenizer.decode(output[0, start:], skip_special_tokens=True))

        def should_stop(output: torch.Tensor, scores: Any) -> torch.Tensor:
            stopwatch.note_output()
            return torch.tensor([bool(has_ended and has_ended(text_of(output)))], device=output.device)

        cache = {"cache": self._read(ids[:-1])} if self._shares_prefixes or steering else {}
        name = _register_steered_attention(steering, self._config.num_hidden_layers) if steering else None
        tokens = self._tensor(ids)
        limits = {"max_new_tokens": cap, "stopping_criteria": [should_stop]}
        with self._attending_by(name):
            output = self.model.generate(tokens, attention_mask=torch.ones_like(tokens), **limits, **cache)
        self._last_answered = ids
        endings = torch.tensor(self.model.generation_config.eos_token_id or [-1])
        written = output.shape[1] - start
        speed = stopwatch.measures(len(ids) - in_the_cache, written)
        return Written(text_of(output), written, output[0, -1].item() in endings, reused, speed)

    def _self_attention(self, ids: list[int]) -> Any:
        cache = self._read(ids[:-1])
        with self._attending_by("eager"):
            return self.model(self._tensor(ids[-1:]), cache=cache, output_attentions=True).attentions

    def _cross_attention(self, ids: list[int]) -> Any:
        encoded = self.model.get_encoder()(self._tensor(ids))
        first = self._tensor([self.model.generation_config.decoder_start_token_id])
        with self._attending_by("eager"):
            return self.model(encoder_outputs=encoded, decoder_input_ids=first, output_attentions=True).cross_attentions

    def _read(self, ids: list[int]) -> DynamicCache:
        """A cache that holds these tokens, and no others."""
        if self._shares_prefixes:
            cache, step = self._cache, _TOKENS_AT_ONCE
            kept = _shared_start(self._cached_ids, ids)
            cache.crop(kept - cache.get_seq_length())
        else:
            cache, step, kept = DynamicCache(config=self._config), len(ids), 0
        self._cache, self._cached_ids = DynamicCache(), []  # Should reading fail, the cache is left half written.
        with torch.no_grad():
            for start in range(kept, len(ids), step):
                self.model.base_model(self._tensor(ids[start : start + step]), cache=cache, use_cache=True)
        self._cache, self._cached_ids = cache, ids
        return cache

    @contextmanager
    def _attending_by(self, name: str | None) -> Iterator[None]:
        usual = self.model.config._attn_implementation
        self.model.set_attn_implementation(name or usual)
        if self.model.config._attn_implementation != (name or usual):
            raise InputError("transformers cannot change this model's attention, as --attention and --cure need.")
        try:
            yield
        finally:
            self.model.set_attn_implementation(usual)

    def _tensor(self, ids: list[int]) -> torch.Tensor:
        return torch.tensor([ids], device=self.model.device)


def _greedy(own: Any) -> Any:
    """The model's special tokens, without the sampling and the penalties that it may come with."""
    names = ("bos_token_id", "eos_token_id", "decoder_start_token_id", "forced_bos_token_id")
    tokens = {name: getattr(own, name, None) for name in names}
    return transformers.GenerationConfig(pad_token_id=own.pad_token_id or 0, **tokens)


def _can_share_prefixes(config: Any) -> bool:
    """A recurrent layer's state cannot be wound back, and some positions are encoded by the whole prompt's length."""
    kinds = {type(layer) for layer in DynamicCache(config=config).layers}
    rope = repr(getattr(config, "rope_parameters", None))
    is_rescaled = any(name in rope for name in _ROPES_THAT_DEPEND_ON_THE_LENGTH)
    return kinds <= {DynamicLayer, DynamicSlidingWindowLayer} and not is_rescaled


def _shared_start(first: list[int], second: list[int]) -> int:
    differing = (index for index, (ours, theirs) in enumerate(zip(first, second, strict=False)) if ours != theirs)
    return next(differing, min(len(first), len(second)))


def _register_steered_attention(steering: Steering, layers: int) -> str:
    """Register attention that is steered in the upper half of the layers, and give its name."""
    AttentionInterface.register(_STEERED, partial(_attend, steering, layers // 2))
    AttentionMaskInterface.register(_STEERED, AttentionMaskInterface()["eager"])
    return _STEERED


def shared_out(weights: torch.Tensor, steering: Steering) -> torch.Tensor:
    """Share out the attention along the last axis. The documents keep their total, and each its proportions."""
    outside = len(steering.documents)
    owner = torch.full(weights.shape[-1:], outside, device=weights.device)
    for index, (start, end) in enumerate(steering.documents):
        owner[start:end] = index

    held = weights.new_zeros(*weights.shape[:-1], outside + 1).index_add(-1, owner, weights)
    documents, rest = held[..., :outside], held[..., outside:]
    # A document beyond a sliding window has no attention to scale up.
    logits = torch.where(documents > 0, weights.new_tensor(steering.logits), -torch.inf)
    wanted = torch.cat([documents.sum(-1, keepdim=True) * logits.softmax(-1), rest], dim=-1)
    return (weights / held[..., owner] * wanted[..., owner]).nan_to_num()


def _attend(
    steering: Steering, first_layer: int, layer: Any, query: Any, key: Any, value: Any, *more: Any, **named: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    usual_attention = sys.modules[type(layer).__module__].eager_attention_forward
    output, weights = usual_attention(layer, query, key, value, *more, **named)
    if layer.layer_idx < first_layer:
        return output, weights
    weights = shared_out(weights.float(), steering).to(value.dtype)
    value_of_each_head = value.repeat_interleave(weights.shape[1] // value.shape[1], dim=1)
    return (weights @ value_of_each_head).transpose(1, 2).contiguous(), weights
