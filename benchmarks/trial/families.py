"""The model families of the trial set: their inputs, and the module that each fault spoils."""

from typing import NamedTuple

import numpy as np

TUNING = ("bert", "resnet", "gpt2")
HELD_OUT = ("llama", "convnext")
RESERVE = ("vit", "mobilenet_v2")

WEIGHT_FAULTS = ("randomised", "scaled", "transposed", "swapped", "zeroed")
FAULTS = (*WEIGHT_FAULTS, "epsilon", "attention_scale", "activation", "dropped")

VOCABULARY, BATCH, SEQUENCE, IMAGE = 256, 2, 16, 32


class Family(NamedTuple):
    """The interface of a family's models, and where its faults are made."""

    inputs: tuple[str, ...]
    output: str
    spoilt: dict[str, str]  # For each fault the module's path, or two paths with a space between.
    batch_norm: bool = False


FAMILIES = {
    "bert": Family(
        ("input_ids", "attention_mask", "token_type_ids"),
        "last_hidden_state",
        {
            "randomised": "encoder.layer.3.output.dense",
            "scaled": "encoder.layer.1.intermediate.dense",
            "transposed": "encoder.layer.4.attention.output.dense",
            "swapped": "encoder.layer.2.attention.self.key encoder.layer.2.attention.self.value",
            "zeroed": "encoder.layer.4.output.LayerNorm",
            "epsilon": "encoder.layer.3.attention.output.LayerNorm",
            "attention_scale": "encoder.layer.0.attention.self",
            "activation": "encoder.layer.5.intermediate.intermediate_act_fn",
            "dropped": "encoder.layer.2",
        },
    ),
    "resnet": Family(
        ("pixel_values",),
        "logits",
        {
            "randomised": "resnet.encoder.stages.1.layers.0.layer.0.convolution",
            "scaled": "resnet.encoder.stages.1.layers.0.shortcut.convolution",
            "transposed": "resnet.encoder.stages.0.layers.1.layer.1.convolution",
            "swapped": "resnet.encoder.stages.1.layers.1.layer.0.convolution "
            "resnet.encoder.stages.1.layers.2.layer.0.convolution",
            "zeroed": "resnet.encoder.stages.0.layers.0.layer.1.normalization",
            "epsilon": "resnet.encoder.stages.1.layers.2.layer.1.normalization",
            "activation": "resnet.encoder.stages.0.layers.1.layer.0.activation",
            "dropped": "resnet.encoder.stages.1.layers.1",
        },
        batch_norm=True,
    ),
    "gpt2": Family(
        ("input_ids", "attention_mask"),
        "logits",
        {
            "randomised": "transformer.h.0.attn.c_attn",
            "scaled": "transformer.h.2.mlp.c_proj",
            "transposed": "transformer.h.1.attn.c_proj",
            "swapped": "transformer.h.1.mlp.c_fc transformer.h.3.mlp.c_fc",
            "zeroed": "transformer.h.2.ln_1",
            "epsilon": "transformer.h.0.ln_2",
            "attention_scale": "transformer.h.3.attn",
            "activation": "transformer.h.2.mlp.act",
            "dropped": "transformer.h.1",
        },
    ),
    "llama": Family(
        ("input_ids", "attention_mask"),
        "logits",
        {
            "randomised": "model.layers.2.self_attn.k_proj",
            "scaled": "model.layers.0.mlp.down_proj",
            "transposed": "model.layers.3.self_attn.q_proj",
            "swapped": "model.layers.1.mlp.gate_proj model.layers.1.mlp.up_proj",
            "zeroed": "model.layers.1.post_attention_layernorm",
            "epsilon": "model.layers.2.input_layernorm",
            "attention_scale": "model.layers.1.self_attn",
            "activation": "model.layers.3.mlp.act_fn",
            "dropped": "model.layers.2",
        },
    ),
    "convnext": Family(
        ("pixel_values",),
        "logits",
        {
            "randomised": "convnext.encoder.stages.0.layers.1.pwconv1",
            "scaled": "convnext.encoder.stages.1.layers.2.pwconv2",
            "transposed": "convnext.encoder.stages.1.layers.0.dwconv",
            "swapped": "convnext.encoder.stages.0.layers.0.dwconv convnext.encoder.stages.0.layers.1.dwconv",
            "zeroed": "convnext.encoder.stages.1.layers.1.layernorm",
            "epsilon": "convnext.encoder.stages.1.downsampling_layer.0",
            "activation": "convnext.encoder.stages.0.layers.0.act",
            "dropped": "convnext.encoder.stages.1.layers.1",
        },
    ),
    "vit": Family(
        ("pixel_values",),
        "logits",
        {
            "randomised": "vit.layers.1.mlp.fc1",
            "scaled": "vit.layers.2.attention.v_proj",
            "transposed": "vit.layers.0.attention.k_proj",
            "swapped": "vit.layers.0.attention.o_proj vit.layers.2.attention.o_proj",
            "zeroed": "vit.layers.3.layernorm_after",
            "epsilon": "vit.layers.1.layernorm_before",
            "attention_scale": "vit.layers.2.attention",
            "activation": "vit.layers.0.mlp.activation_fn",
            "dropped": "vit.layers.3",
        },
    ),
    "mobilenet_v2": Family(
        ("pixel_values",),
        "logits",
        {
            "randomised": "mobilenet_v2.layer.1.conv_3x3.convolution",
            "scaled": "mobilenet_v2.layer.2.expand_1x1.convolution",
            "transposed": "mobilenet_v2.layer.4.conv_3x3.convolution",
            "swapped": "mobilenet_v2.layer.3.reduce_1x1.convolution "
            "mobilenet_v2.layer.4.reduce_1x1.convolution",
            "zeroed": "mobilenet_v2.layer.1.reduce_1x1.normalization",
            "epsilon": "mobilenet_v2.layer.0.expand_1x1.normalization",
            "activation": "mobilenet_v2.layer.2.conv_3x3.activation",
            "dropped": "mobilenet_v2.layer.3",
        },
        batch_norm=True,
    ),
}


def spoilt_modules(family: str, fault: str | None) -> tuple[str, ...]:
    """The paths of the modules that a fault spoils, as in `named_modules()` of the sound model."""
    return () if fault is None else tuple(FAMILIES[family].spoilt[fault].split())


def example_inputs(family: str, seed: int = 0, batch: int = BATCH) -> dict[str, np.ndarray]:
    """Seeded inputs by name, in the order of the model's parameters. The last sequence is padded."""
    random = np.random.default_rng(seed)
    mask = np.ones((batch, SEQUENCE), np.int64)
    mask[-1, -3:] = 0
    arrays = {
        "input_ids": random.integers(0, VOCABULARY, mask.shape),
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, mask.shape),
        "pixel_values": random.standard_normal((batch, 3, IMAGE, IMAGE), np.float32),
    }
    return {name: arrays[name] for name in FAMILIES[family].inputs}
