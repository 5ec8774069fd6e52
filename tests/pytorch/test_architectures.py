"""Other people's models, unedited, with small configurations and random weights. None may need PyTorch for any part.

A few run by default. CAMSHAFT_TEST_ALL_ARCHITECTURES=1 runs them all.
"""

import os

import pytest

import camshaft

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("error::camshaft.FallbackWarning")
WANTS_ALL = "CAMSHAFT_TEST_ALL_ARCHITECTURES" in os.environ
QUICK = {"bert", "unet_2d_condition", "resnet18"}

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
DECODER = SMALL | {"vocab_size": 100, "num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0}
SEQ2SEQ = {
    "vocab_size": 100,
    "d_model": 32,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "decoder_start_token_id": 1,
} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in {"layers": 1, "attention_heads": 4, "ffn_dim": 64}.items()
}
BLOCKS = {"block_out_channels": (16, 32), "layers_per_block": 1, "norm_num_groups": 8}


def from_transformers(name, **settings):
    def make():
        kind = getattr(pytest.importorskip("transformers"), name)
        return kind(kind.config_class(**settings))

    return make


def from_timm(name, **settings):
    return lambda: pytest.importorskip("timm").create_model(name, num_classes=10, **settings)


def from_torchvision(name, **settings):
    return lambda: pytest.importorskip("torchvision").models.get_model(name, **settings)


def from_diffusers(name, **settings):
    return lambda: getattr(pytest.importorskip("diffusers"), name)(**settings)


def text(batch, size):
    mask = torch.ones(batch, size + 5, dtype=torch.int64)
    mask[0, -2:] = 0
    return {"input_ids": torch.randint(3, 100, mask.shape), "attention_mask": mask}


def translation(batch, size):
    return text(batch, size) | {"decoder_input_ids": torch.randint(3, 100, (batch, size + 2))}


def speech(batch, size):
    return {"input_features": torch.randn(batch, 80, 60), "decoder_input_ids": torch.randint(3, 100, (batch, size + 2))}


def images(name, side=None):
    return lambda batch, size: {name: torch.randn(batch, 3, side or 32 * (size + 1), side or 64)}


def latents(batch, size):
    noisy = {"sample": torch.randn(batch, 4, 8 * size, 8), "timestep": torch.tensor(10 * size)}
    return noisy | {"encoder_hidden_states": torch.randn(batch, 5, 32)}


def labelled_latents(batch, size):
    labels = torch.randint(10, (batch,))
    return {"hidden_states": torch.randn(batch, 4, 8, 8), "timestep": labels * 7, "class_labels": labels}


UNET = from_diffusers("UNet2DConditionModel", **BLOCKS, sample_size=8, cross_attention_dim=32, attention_head_dim=4,
                      down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
                      up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"))  # fmt: skip
VAE = from_diffusers("AutoencoderKL", **BLOCKS, down_block_types=("DownEncoderBlock2D",) * 2,
                     up_block_types=("UpDecoderBlock2D",) * 2)  # fmt: skip
LLAMA = from_transformers("LlamaForCausalLM", **DECODER)
ARCHITECTURES = {
    "bert": (from_transformers("BertModel", **SMALL), text),
    "roberta": (from_transformers("RobertaForSequenceClassification", **SMALL), text),
    "deberta_v2": (from_transformers("DebertaV2Model", **SMALL, vocab_size=100, relative_attention=True), text),
    "gpt2": (from_transformers("GPT2LMHeadModel", n_embd=32, n_layer=2, n_head=4, vocab_size=100), text),
    "llama": (LLAMA, text),
    "qwen3": (from_transformers("Qwen3ForCausalLM", **DECODER), text),
    "gemma2": (from_transformers("Gemma2ForCausalLM", **DECODER), text),
    "t5": (
        from_transformers("T5ForConditionalGeneration", vocab_size=100, d_model=32, d_kv=8, d_ff=64, num_layers=1),
        translation,
    ),
    "bart": (from_transformers("BartModel", **SEQ2SEQ), translation),
    "whisper": (from_transformers("WhisperModel", **SEQ2SEQ, max_source_positions=30), speech),
    "wav2vec2": (
        from_transformers("Wav2Vec2Model", **SMALL, conv_dim=(16,) * 7, num_conv_pos_embeddings=8),
        lambda batch, size: {"input_values": torch.randn(batch, 2000 * size)},
    ),
    "vit": (from_transformers("ViTModel", **SMALL, image_size=32, patch_size=8), images("pixel_values", 32)),
    "segformer": (from_transformers("SegformerForSemanticSegmentation", depths=[1] * 4), images("pixel_values")),
    "convnext": (from_timm("convnext_atto", depths=(1, 1, 1, 1)), images("x")),
    "efficientnet": (from_timm("tf_efficientnet_lite0"), images("x")),
    "swin": (
        from_timm("swin_tiny_patch4_window7_224", img_size=56, embed_dim=12, depths=(2, 2), num_heads=(3, 6)),
        images("x", 56),
    ),
    "mambaout": (from_timm("test_mambaout"), images("x")),
    "resnet18": (from_torchvision("resnet18"), images("x")),
    "shufflenet": (from_torchvision("shufflenet_v2_x0_5"), images("x")),
    "lraspp": (from_torchvision("lraspp_mobilenet_v3_large", weights_backbone=None), images("input")),
    "unet_2d_condition": (UNET, latents),
    "autoencoder_kl": (VAE, images("sample")),
    "dit": (
        from_diffusers(
            "DiTTransformer2DModel", num_attention_heads=2, attention_head_dim=8, num_layers=2, sample_size=8
        ),
        labelled_latents,
    ),
}


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def assert_alike(got, want):
    assert type(got) is type(want)
    if torch.is_tensor(want):
        assert got.shape == want.shape
        assert (got - want).double().norm() <= 1e-4 * want.double().norm()
    elif isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair)
    elif isinstance(want, dict) or hasattr(want, "__dict__"):
        assert_alike(*(list((x if isinstance(x, dict) else vars(x)).items()) for x in (got, want)))
    else:
        assert got == want


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if WANTS_ALL or name in QUICK])
def test_an_architecture_matches_pytorch_at_three_shapes(name):
    make, inputs_of = ARCHITECTURES[name]
    module = make().eval()
    fast = camshaft.compile(module)
    # SegFormer spends its first call on installing hooks, and compiles at the second.
    for batch, size in [(2, 1), (2, 1), (3, 2), (4, 3)]:
        inputs, engines = inputs_of(batch, size), fast.engines
        assert_alike(fast(**inputs), module(**inputs))
    assert fast.engines == engines != []


def test_generate_gives_the_same_tokens():
    module, prompt = LLAMA().eval(), torch.randint(3, 100, (1, 7))
    fast = camshaft.compile(module)
    settings = {"max_new_tokens": 20, "min_new_tokens": 20, "do_sample": False}
    assert fast.generate(prompt, **settings).tolist() == module.generate(prompt, **settings).tolist()
    assert 0 < len(fast.engines) <= 3


@pytest.mark.skipif(not WANTS_ALL, reason="slow")
def test_a_diffusion_pipeline_gives_the_same_image():
    diffusers = pytest.importorskip("diffusers")
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    pipeline = diffusers.StableDiffusionPipeline(
        VAE().eval(), None, None, UNET().eval(), scheduler, None, None, requires_safety_checker=False
    )
    prompts = dict(zip(("prompt_embeds", "negative_prompt_embeds"), torch.randn(2, 1, 5, 32), strict=True))

    def image():
        return pipeline(**prompts, num_inference_steps=4, generator=torch.manual_seed(1), output_type="pt").images

    expected = image()
    pipeline.unet, pipeline.vae = camshaft.compile(pipeline.unet), camshaft.compile(pipeline.vae)
    assert_alike(image(), expected)
    assert len(pipeline.unet.engines) == len(pipeline.vae.engines) == 1


@pytest.mark.skipif(not WANTS_ALL, reason="slow")
def test_a_merged_lora_is_used():
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(target_modules=["query", "value"], init_lora_weights=False)
    module, inputs = peft.get_peft_model(ARCHITECTURES["bert"][0](), config).eval(), text(2, 1)
    fast = camshaft.compile(module)
    for change in (lambda: None, module.merge_adapter, module.unmerge_adapter, module.disable_adapter_layers):
        change()
        assert_alike(fast(**inputs), module(**inputs))
