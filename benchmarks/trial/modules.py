"""The PyTorch module of each family, with weights that look trained, sound or with one fault."""

from typing import NamedTuple

import torch
import transformers
from torch import nn
from transformers.pytorch_utils import Conv1D

from benchmarks.trial.families import FAMILIES, IMAGE, VOCABULARY, example_inputs, spoilt_modules

WIDTH, CLASSES = 64, 100
# The projections that write to the residual stream. Trained ones are smaller than the stream.
RESIDUAL = ("output.dense", "c_proj", "o_proj", "down_proj", "fc2")


class Example(NamedTuple):
    """A module that takes `inputs` by position or by name, and returns one tensor."""

    module: nn.Module
    inputs: tuple[torch.Tensor, ...]
    input_names: tuple[str, ...]
    output_name: str


def build(family: str, fault: str | None = None) -> Example:
    """A family's module in evaluation mode. Each call gives the same weights."""
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        module = untrained(family)
        _imitate_training(module)
        if FAMILIES[family].batch_norm:
            _calibrate_batch_norms(module, torch.from_numpy(example_inputs(family, 1, 32)["pixel_values"]))
        if fault is not None:
            _spoil(module, fault, *spoilt_modules(family, fault))
    inputs = example_inputs(family)
    return Example(
        module, tuple(map(torch.from_numpy, inputs.values())), tuple(inputs), FAMILIES[family].output
    )


def untrained(family: str) -> nn.Module:
    """A family's module as transformers initialises it."""
    encoder = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_attention_heads": 4}
    text = {"vocab_size": VOCABULARY, "max_position_embeddings": 128, "use_cache": False}
    stages = {"hidden_sizes": [WIDTH // 2, WIDTH], "depths": [2, 3], "num_labels": CLASSES}
    # Half of the transformers spell attention out, and half leave that to the exporter.
    eager = {"attn_implementation": "eager"}
    match family:
        case "bert":
            config = transformers.BertConfig(num_hidden_layers=6, **encoder, **text)
            module = Bert(config, add_pooling_layer=False)
        case "gpt2":
            tokens = {"bos_token_id": 0, "eos_token_id": 0}
            config = transformers.GPT2Config(n_layer=4, n_embd=WIDTH, n_head=4, **tokens, **text, **eager)
            module = _language_model(transformers.GPT2LMHeadModel)(config)
        case "llama":
            config = transformers.LlamaConfig(num_hidden_layers=4, num_key_value_heads=2, **encoder, **text)
            module = _language_model(transformers.LlamaForCausalLM)(config)
        case "resnet":
            config = transformers.ResNetConfig(embedding_size=WIDTH // 2, layer_type="basic", **stages)
            module = _classifier(transformers.ResNetForImageClassification)(config)
        case "convnext":
            config = transformers.ConvNextConfig(num_stages=2, **stages)
            module = _classifier(transformers.ConvNextForImageClassification)(config)
        case "vit":
            config = transformers.ViTConfig(
                num_hidden_layers=4, image_size=IMAGE, patch_size=8, num_labels=CLASSES, **encoder, **eager
            )
            module = _classifier(transformers.ViTForImageClassification)(config)
        case "mobilenet_v2":
            config = transformers.MobileNetV2Config(tf_padding=False, num_labels=CLASSES)
            module = _classifier(transformers.MobileNetV2ForImageClassification)(config)
            # The configuration has no depth: keep five blocks, and fit the head to them.
            body = module.mobilenet_v2
            del body.layer[5:]
            body.conv_1x1 = type(body.conv_1x1)(config, in_channels=32, out_channels=WIDTH, kernel_size=1)
            module.classifier = nn.Linear(WIDTH, CLASSES)
        case _:
            raise ValueError(f"there is no family named {family}")
    return module.eval()


# Subclasses give the models a plain signature. A wrapper would add its own name to every module's path.


class Bert(transformers.BertModel):
    def forward(self, input_ids, attention_mask, token_type_ids):
        return super().forward(input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids)[0]


def _language_model(base):
    class LanguageModel(base):
        def forward(self, input_ids, attention_mask):
            return super().forward(input_ids, attention_mask=attention_mask).logits

    return LanguageModel


def _classifier(base):
    class Classifier(base):
        def forward(self, pixel_values):
            return super().forward(pixel_values).logits

    return Classifier


def _imitate_training(model: nn.Module) -> None:
    """Makes every parameter random and distinct, at a size that keeps activations near 1."""
    for path, module in model.named_modules():
        for name, parameter in module.named_parameters(recurse=False):
            if name == "bias":
                parameter.normal_(0, 0.1)
            elif name == "layer_scale_parameter":
                parameter.uniform_(0.2, 0.8)
            elif parameter.ndim == 1:  # A norm's weight.
                parameter.uniform_(0.7, 1.3)
            elif isinstance(module, nn.Linear | nn.Conv2d | Conv1D):
                fan_in = len(parameter) if isinstance(module, Conv1D) else parameter[0].numel()
                parameter.normal_(0, (0.5 if path.endswith(RESIDUAL) else 1.1) * fan_in**-0.5)
            else:  # An embedding.
                parameter.normal_(0, 0.5)


def _calibrate_batch_norms(model: nn.Module, images: torch.Tensor) -> None:
    """Sets the running statistics to those of the images, as training would."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0
    model(images)
    model.eval()


def _spoil(model: nn.Module, fault: str, path: str, other_path: str = "") -> None:
    module = model.get_submodule(path)
    match fault:
        case "randomised":
            module.weight.normal_(0, module.weight.std().item())
        case "scaled":
            module.weight.mul_(1.25)
        case "transposed":
            # Only the kernel of a depthwise convolution is square.
            axes = (0, 1) if module.weight.shape[0] == module.weight.shape[1] else (2, 3)
            module.weight.copy_(module.weight.transpose(*axes).clone())
        case "swapped":
            other = model.get_submodule(other_path)
            module.weight, other.weight = other.weight, module.weight
        case "zeroed":
            module.weight.zero_()
        case "epsilon":
            setattr(module, "eps" if hasattr(module, "eps") else "variance_epsilon", 0.1)
        case "attention_scale":
            module.scaling *= 2
        case "activation":
            model.set_submodule(path, nn.SiLU() if isinstance(module, nn.ReLU | nn.ReLU6) else nn.ReLU())
        case "dropped":
            layers, _, index = path.rpartition(".")
            del model.get_submodule(layers)[int(index)]
    model.eval()
