import io
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from data_prep.errors import InputError
from data_prep.records.geometry import Size
from data_prep.samples.conversation import Picture
from data_prep.samples.tokens import IMAGE, ChatTokenizer, Sample, Span
from data_prep.shards.pack import Group, Pack
from data_prep.shards.reader import Shards
from megatron_gui.loading.arrange import GroupRows, arrange
from megatron_gui.loading.collate import Collator
from megatron_gui.loading.patches import windows
from megatron_gui.model import head, segments
from megatron_gui.model.attention import Attend
from megatron_gui.model.layout import check_sizes
from megatron_gui.model.shape import ModelShape
from megatron_gui.model.tuning import Tuning
from megatron_gui.parallel.cost import CostModel
from tools import reference
from tools.peak_memory import peak_memory
from tools.published import MIMO_7B, QWEN_3B, QWEN_7B

pytestmark = pytest.mark.parity


def picture(name, columns, rows):
    return Picture(name, Size(28 * columns, 28 * rows), 28)


def noise(picture):
    encoded, random = io.BytesIO(), np.random.RandomState(ord(picture.name[0]))
    Image.fromarray(random.randint(0, 256, (*picture.size[::-1], 3), np.uint8)).save(encoded, "PNG")
    return encoded.getvalue()


def sample(*ids, pictures=(), reply=2):
    return Sample("s", "chat", Span(ids, pictures), ((len(ids) - reply, len(ids)),))


def pack_of(*groups):
    return Pack(groups, {picture.name: noise(picture) for picture in Pack(groups).pictures})


def check_attention(lengths, backend, head_size=8, dtype=torch.float32):
    """Against one softmax over a mask written out from the definition."""
    groups, allowed, at = [], torch.zeros((sum(map(sum, lengths)),) * 2, dtype=torch.bool), 0
    for group in lengths:
        prefix, *branches = np.split(np.arange(at, at := at + sum(group)), np.cumsum(group)[:-1])
        groups.append(GroupRows(prefix, branches))
        for rows in (np.concatenate([prefix, branch]) for branch in branches):
            allowed[np.ix_(rows, rows)] = True
    order, plan = arrange(groups, 3, backend)
    torch.manual_seed(0)
    inputs = [torch.randn(at, heads, head_size, requires_grad=True) for heads in (6, 2, 2)]
    expected = functional.scaled_dot_product_attention(
        *(x.transpose(0, 1) for x in inputs), allowed.tril(), enable_gqa=True
    )
    results = Attend.apply(*(x[order].to(dtype) for x in inputs), plan).float(), expected.transpose(0, 1)[order]
    grad = torch.randn_like(inputs[0])
    ours, theirs = ((out, *torch.autograd.grad(out, inputs, grad)) for out in results)
    tolerance = {"atol": 2e-5, "rtol": 1e-4} if dtype == torch.float32 else {"atol": 0.03, "rtol": 0.03}
    torch.testing.assert_close(ours, theirs, **tolerance)


@pytest.mark.parametrize("backend", ["cpu", "plain"])
@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(1, 9), min_size=2, max_size=5), min_size=1, max_size=4))
def test_branches_see_their_prefix_and_themselves_only(backend, lengths):
    check_attention(lengths, backend)


@pytest.mark.parametrize("backend", ["cpu", "plain"])
@pytest.mark.parametrize("head_size", [80, 128])
def test_long_trunks_cut_inside_the_prefix_or_the_branch(backend, head_size):
    check_attention([[1030, 20, 7, 7], [0, 5], [30, 1100, 3]], backend, head_size)


@pytest.mark.parametrize("blocked", [False, True])
def test_bf16_on_the_cpu_with_ragged_last_blocks(blocked, monkeypatch):
    monkeypatch.setattr(segments, "is_compiling", lambda: blocked)
    check_attention([[300, 41, 70, 7], [0, 5], [0, 260], [0, 260]], "cpu", 16, torch.bfloat16)


def test_the_gpu_plan_with_its_two_kernels_replaced_by_the_definition(monkeypatch):
    """This checks which rows each kernel is given. Only tools/gpu_check.py can check the kernels themselves."""

    def each_segment(flash):
        lengths = [starts.diff().tolist() for starts in (flash.q_starts, flash.k_starts)]
        assert all(max(found) <= bound for found, bound in zip(lengths, flash.longest, strict=True))
        return segments.Segments.of("plain", *lengths, flash.causal)

    def recurring(count, causal):
        batched.append(count)
        return segments.Plain(count, causal)

    batched = []
    monkeypatch.setattr(segments, "Cudnn", recurring)
    monkeypatch.setattr(segments.Flash, "forward", lambda self, *tensors: each_segment(self).forward(*tensors))
    monkeypatch.setattr(segments.Flash, "backward", lambda self, *tensors: each_segment(self).backward(*tensors))
    check_attention([[1030, 20, 7, 7], [0, 5], [30, 1100, 3], [9, 4, 4]], "cuda")
    assert batched == [2]  # Both long trunks were cut to 1,024 and went in one call.


def test_hand_worked_positions(model):
    """Two adjacent images, 3 wide by 1 high and 1 wide by 2 high, with a branch after each way of going on."""
    wide, tall = picture("w", 3, 1), picture("t", 1, 2)
    group = Group(Span((7, IMAGE, IMAGE), (wide, tall)), (sample(1, 2, 3), sample(4, 5, 6, 7)))
    batch = Collator(ModelShape.read(model), "cpu", None)(Pack((group,)))
    prefix = [[0, 0, 0], [1, 1, 1], [1, 1, 2], [1, 1, 3], [4, 4, 4], [4, 5, 4]]
    assert batch.positions.tolist() == prefix + [[n] * 3 for n in (6, 7, 8, 9, 6, 7, 8)]
    assert batch.targets.tolist() == [2, 3, 6, 7]
    assert batch.predicting.tolist() == [10, 11, 7, 8]


def test_each_tokens_loss_and_position_are_those_of_its_sample_alone(built, model, shards):
    theirs, image_id = reference.load_model(model), ChatTokenizer(model).image
    with built() as (network, collate), torch.no_grad():
        for pack in Shards(shards):
            batch, losses, positions = collate(pack), [], []
            for one in pack.samples():
                sizes = iter(picture.tokens for picture in one.span.pictures)
                ids = torch.tensor(
                    [[t for id in one.span.ids for t in ([image_id] * next(sizes) if id == IMAGE else [id])]]
                )
                inputs = {
                    "input_ids": ids,
                    "mm_token_type_ids": (ids == image_id).int(),
                    **pixels(model, pack, one.span),
                }
                place = theirs.model.get_rope_index(ids, inputs["mm_token_type_ids"], inputs.get("image_grid_thw"))[0]
                rows = torch.cat([torch.arange(*reply) for reply in one.spread_replies()])
                logits = theirs(**inputs, position_ids=place).logits[0, rows - 1]
                losses.append(functional.cross_entropy(logits, ids[0, rows], reduction="none"))
                positions.append(place[:, 0, rows - 1].T)
            assert torch.equal(batch.positions[batch.predicting], torch.cat(positions))
            torch.testing.assert_close(network(batch), torch.cat(losses), atol=1e-4, rtol=1e-4)


def pixels(model, pack, span):
    from transformers import AutoImageProcessor

    images = [Image.open(io.BytesIO(pack.content[picture.name])) for picture in span.pictures]
    return dict(AutoImageProcessor.from_pretrained(model)(images=images, return_tensors="pt")) if images else {}


@pytest.mark.parametrize("backend", ["cpu", "plain"])
def test_samples_cannot_see_each_other(built, backend):
    shared = picture("s", 3, 2)

    def with_neighbours(token, other):
        siblings = Group(Span((9, IMAGE), (shared,)), (sample(1, 2, 3), sample(token, 5, 6, 7)))
        return pack_of(siblings, Group(Span(), (sample(token, IMAGE, 5, 6, 7, pictures=(other,)),)))

    with built(backend) as (network, collate):
        changed = network(collate(with_neighbours(21, picture("b", 2, 2))))
        features = []
        network.tower.register_forward_hook(lambda _module, _inputs, output: features.append(output))
        losses = network(collate(with_neighbours(20, picture("a", 2, 2))))
        embedding, images = torch.autograd.grad(losses[:2].sum(), [network.embedding.weight, features[0]])
    assert torch.equal(losses[:2], changed[:2]) and (losses[2:] != changed[2:]).all()
    assert embedding.any(1).nonzero().flatten().tolist() == [1, 2, 9]
    assert images.any(1).tolist() == [True] * 6 + [False] * 4


def test_every_tower_block_and_the_patch_embedding_equal_transformers(built, model):
    theirs, image = reference.load_model(model).model.visual, picture("a", 9, 6)  # Ragged on both edges.
    pack = pack_of(Group(Span(), (sample(IMAGE, 1, 2, 3, pictures=(image,)),)))
    outputs = []
    with built() as (network, collate), torch.no_grad():
        tower = network.tower
        for module in (tower.embedding, *tower.blocks, theirs.patch_embed, *theirs.blocks):
            module.register_forward_hook(lambda _module, _inputs, output: outputs.append(output.view(54, -1)))
        tower(collate(pack).tower)
        theirs(*pixels(model, pack, Span((), (image,))).values())
    ours = [output[windows(6, 9, tower.shape).places] for output in outputs[:4]]
    row, column = np.divmod(np.arange(54), 9)
    their_places = np.argsort(np.argsort(row // 4 * 3 + column // 4, kind="stable"))
    torch.testing.assert_close(
        ours, [outputs[4], *(output[their_places] for output in outputs[5:])], atol=1e-5, rtol=1e-4
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_the_chunked_head_is_right_and_never_holds_all_logits(built, monkeypatch, dtype, tolerance):
    monkeypatch.setattr(head, "HEAD_CHUNK", 32)
    torch.manual_seed(0)
    exact = [torch.randn(rows, 8).to(dtype).float().mul(0.5).requires_grad_() for rows in (1000, 2000)]
    inputs, targets, scale = (
        [x.detach().to(dtype).requires_grad_() for x in exact],
        torch.randint(2000, (1000,)),
        torch.rand(1000),
    )
    with built() as (network, _), peak_memory() as peak:
        losses = head.CrossEntropy.apply(*inputs, targets, network.tp)
        ours = (losses, *torch.autograd.grad(losses, inputs, scale))
    expected = functional.cross_entropy(exact[0] @ exact[1].T, targets, reduction="none")
    theirs = (expected, *torch.autograd.grad(expected, exact, scale))
    assert max(map(reference.relative_error, ours, theirs)) < tolerance
    assert peak.bytes < 1000 * 2000 * 4 / 4


def test_a_hundred_elements_cost_their_own_tokens_and_no_more(built):
    def measure(network, collate, elements):
        pack = pack_of(Group(Span((IMAGE,), (picture("a", 20, 14),)), (sample(1, 2, 3, 4),) * elements))
        batch = collate(pack)
        with peak_memory() as peak:
            network(batch).sum().backward()
        network.zero_grad()
        return peak.bytes, pack.counts()

    with built() as parts:
        (one, alone), (hundred, together) = measure(*parts, 1), measure(*parts, 100)
    print(f"{one / 2**20:.1f} MiB for 1 element and {hundred / 2**20:.1f} MiB for 100")
    assert together.tokens == 100 * alone.tokens
    assert hundred / one < together.computed_tokens / alone.computed_tokens < 2.5


def test_the_flop_formula_agrees_with_torchs_counter(built, model):
    image, cost = picture("a", 8, 4), CostModel(ModelShape.read(model), Tuning())
    alone = pack_of(Group(Span(), (sample(IMAGE, *range(200), pictures=(image,)),)))
    theirs, image_id = reference.load_model(model), ChatTokenizer(model).image
    theirs.set_attn_implementation("eager")
    inputs = {
        "input_ids": torch.tensor([[image_id] * 32 + list(range(200))]),
        **pixels(model, alone, Span((), (image,))),
    }
    with FlopCounterMode(display=False) as counter:
        theirs(**inputs).logits.sum().backward()
    # Eager attention also multiplies the pairs that it then masks, its head runs everywhere, and its convolution
    # runs on both frames, forward and for the weight's gradient.
    unmasked = alone.counts()._replace(attention_pairs=232**2, supervised_tokens=232)
    second_frame = 2 * 2 * 128 * 588 * 32
    print(f"formula / counter = {(cost.flops(unmasked) + second_frame) / counter.get_total_flops():.4f}")
    assert cost.flops(unmasked) + second_frame == pytest.approx(counter.get_total_flops(), 0.02)

    # With sharing and padding: our own matrix products, which leave out attention and compute the logits twice.
    shared = pack_of(Group(Span((IMAGE,), (image,)), (sample(*range(60), reply=30),) * 5))
    with built() as (network, collate), FlopCounterMode(display=False) as counter:
        network(collate(shared)).sum().backward()
    products = sum(flops for op, flops in counter.get_flop_counts()["Global"].items() if "mm" in str(op))
    linear = shared.counts()._replace(attention_pairs=0, image_pairs=0)
    assert cost.flops(linear) + cost.work(linear, backward=False).head == pytest.approx(products, 0.02)


@pytest.mark.parametrize(
    ("config", "parameters"), [(QWEN_3B, 3_754_622_976), (QWEN_7B, 8_292_166_656), (MIMO_7B, 8_306_217_216)]
)
def test_published_models_have_the_tensors_that_transformers_builds(config, parameters):
    from transformers import Qwen2_5_VLConfig, Qwen2_5_VLForConditionalGeneration

    from megatron_gui.model.hugging_face import loaded_name

    tensors = ModelShape.of_config(config, {}).tensors()
    assert sum(map(math.prod, tensors.values())) == parameters
    with torch.device("meta"):
        theirs = Qwen2_5_VLForConditionalGeneration(Qwen2_5_VLConfig(**config))
    assert {loaded_name(name): size for name, size in tensors.items()} == {
        n: p.shape for n, p in theirs.named_parameters()
    }
    assert ModelShape.of_config(theirs.config.to_dict(), {}) == ModelShape.of_config(config, {})


def test_tp8_on_28_heads_is_refused_with_the_way_out():
    with pytest.raises(InputError, match=r"28 heads.*parallel\.tp=1 or 2 or 4, and parallel\.pp"):
        check_sizes(ModelShape.of_config(QWEN_7B, {}).decoder, 8, 1)
