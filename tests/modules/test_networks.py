import copy

import pytest
import torch
import transformers

from datamodules.federated.batches import Participant
from datamodules.streams import stream
from modules.federated.local import Recipe, train_locally
from modules.networks import Network, builtin
from modules.networks.backbones import Backbone

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
PICTURES = SIZES | {"image_size": 16, "patch_size": 8}
MIT = {"num_encoder_blocks": 2, "depths": [1, 1], "sr_ratios": [1, 1], "hidden_sizes": [8, 16]}
CONFIGS = {
    "vit": transformers.ViTConfig(**PICTURES),
    "dinov2": transformers.Dinov2Config(**PICTURES),
    "mit": transformers.SegformerConfig(
        **MIT, patch_sizes=[3, 3], strides=[2, 2], num_attention_heads=[1, 2], mlp_ratios=[1, 1]
    ),
    "clip": transformers.CLIPConfig(
        text_config=SIZES | {"vocab_size": 800, "eos_token_id": 2}, vision_config=PICTURES, projection_dim=8
    ),
}
CLASSES = ["Austria", "Belgium", "Chile"]


def learns(network, inputs, rate):
    client = Participant(0, inputs, torch.arange(len(inputs)) % 3)
    recipe = Recipe(rate, epochs=3, optimiser="adamw")
    [update] = train_locally(network, network.initial, [client], [stream(0)], recipe)
    before, after = (
        torch.nn.functional.cross_entropy(network.predict(weights, inputs), client.labels)
        for weights in (network.initial, network.initial + update)
    )
    return after < before


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", ["mlp", "cnn", "resnet18", "lstm"])
def test_built_in_networks_learn(name):
    inputs = torch.randint(3, (6, 5)) if name == "lstm" else torch.randint(256, (6, 3, 8, 8), dtype=torch.uint8)
    network = Network(builtin.build(name, inputs.shape[1:], 3), inputs[0])
    assert learns(network, inputs, 1e-5)
    assert network.head().stop == len(network.initial)
    assert (network.random(1) != network.initial)[network.layers()[0]].all()


@pytest.mark.parametrize(
    ("name", "weights", "gigaflops"), [("resnet18", 11_689_512, 3.63), ("resnet34", 21_797_672, 7.33)]
)
def test_resnets_have_the_published_size_on_imagenet(name, weights, gigaflops):
    network = Network(builtin.build(name, (3, 224, 224), 1000), torch.zeros(3, 224, 224))
    assert len(network.initial) == weights
    assert network.flops(1, training=False) / 1e9 == pytest.approx(gigaflops, abs=0.01)


def test_lstm_flops_by_hand():
    network = Network(builtin.build("lstm", (5,), 3), torch.zeros(5, dtype=torch.long))
    assert network.flops(1, training=False) == 2 * (5 * 4 * 256 * (8 + 256 + 256 + 256) + 256 * 3)


@pytest.mark.parametrize("linearised", [False, True])
@pytest.mark.parametrize("name", CONFIGS)
def test_backbones_learn_under_a_frozen_head(name, linearised, tmp_path, encoder):
    transformers.AutoModel.from_config(CONFIGS[name]).save_pretrained(tmp_path)
    encoder.tokenizer.save_pretrained(tmp_path)
    inputs = torch.randint(256, (6, 1, 24, 24), dtype=torch.uint8)
    backbone = Backbone(str(tmp_path), CLASSES, (1, 24, 24), resize=False)
    backbone.head.requires_grad_(False)
    network = Network(backbone, inputs[0], pretrained=True, linearised=linearised)
    assert network.head() is None
    assert network.fresh(1) is network.initial
    assert learns(network, inputs, 1e-4)


def test_clips_head_gives_clips_own_zero_shot_logits(tmp_path, encoder):
    clip = transformers.CLIPModel(CONFIGS["clip"]).eval()
    for part in (clip, encoder.tokenizer):
        part.save_pretrained(tmp_path)
    backbone, images = Backbone(str(tmp_path), CLASSES, (3, 16, 16), resize=True), torch.rand(2, 3, 16, 16)
    tokens = encoder.tokenizer([f"a photo of a {name}." for name in CLASSES], return_tensors="pt")
    expected = clip(tokens.input_ids, (images - backbone.mean) / backbone.std).logits_per_image
    torch.testing.assert_close(backbone(images), expected, atol=1e-4, rtol=0)


def test_a_last_batch_of_one_row_trains_under_batch_norms_running_statistics():
    module = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3))
    inputs, labels = torch.randn(9, 4), torch.arange(9) % 3
    plain, network = copy.deepcopy(module), Network(module, inputs[0])
    recipe, client = Recipe(lr=0.1, batch_size=8), Participant(0, inputs, labels)
    [update] = train_locally(network, network.initial, [client], [stream(0)], recipe)
    optimiser = torch.optim.SGD(plain.parameters(), 0.1)
    for rows in torch.from_numpy(stream(0).permutation(9)).split(8):
        torch.nn.functional.cross_entropy(plain.train(len(rows) > 1)(inputs[rows]), labels[rows]).backward()
        optimiser.step()
        optimiser.zero_grad()
    torch.testing.assert_close(network.initial + update, network.flatten(plain.state_dict()))
    assert module[1].training


def test_a_backbone_whose_weights_do_not_load_is_refused(tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic")
    config.save_pretrained(tmp_path)
    weights = transformers.ResNetModel(config).state_dict()
    torch.save({f"encoder.{name}": tensor for name, tensor in weights.items()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match="tensors that the model needs are missing"):
        Backbone(str(tmp_path), ["a", "b"], (3, 8, 8), resize=False)
