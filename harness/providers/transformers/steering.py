"""Attention that gives each document a chosen share, in the upper half of a model's layers."""

import sys
from functools import partial
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface

from harness.providers.transformers.cures import Steering

_NAME = "ucurve_steered"


def register(steering: Steering, layers: int) -> str:
    """Gives the name under which transformers now knows it."""
    AttentionInterface.register(_NAME, partial(_attend, steering, layers // 2))
    AttentionMaskInterface.register(_NAME, AttentionMaskInterface()["eager"])
    return _NAME


def shared_out(weights: torch.Tensor, steering: Steering) -> torch.Tensor:
    """The last axis runs over the tokens. The documents keep their total, and each keeps its own proportions."""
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
