// A family that is composed here, of what no published one has yet: layers that lack a part or a
// norm, cache groups of three shapes, and a recurrence that src/ does not know. The same model is
// written in PyTorch in tools/reference/composed_model.py.

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/log.h"
#include "engine/engine.h"
#include "executor/local_executor.h"
#include "executor/model_runner.h"
#include "harness/workload.h"
#include "models/harness.h"
#include "models/moe.h"
#include "ops/cpu/cpu_ops.h"
#include "parallel/gloo_communicator.h"
#include "parallel/ranks.h"
#include "text/vocabulary.h"

namespace lockstep::test {
namespace {

// s = decay s + In(h), and out = s.
struct DecayingSum final : Mixer {
  std::int64_t ScratchWidth() const override { return Scratch::Width(in.outputs()); }

  void Mix(const ForwardContext& context, Matrix h, Scratch scratch, Matrix out) const override {
    const Matrix inputs = scratch.Take(h.rows, in.outputs());
    context.ops.Linear(h, std::array{in.Into(inputs)});
    state->LogDrafts(context, inputs);
    for (const StateSpan& span : context.input.states) {
      Advance(context.ops, span, state->States(context.memory), inputs, out);
    }
  }

  void ReplayDrafts(Ops& ops, std::span<const StateSpan> spans,
                    const ModelMemory& memory) const override {
    for (const StateSpan& span : spans)
      Advance(ops, span, state->States(memory), state->Log(memory), std::nullopt);
  }

  void Advance(Ops& ops, const StateSpan& span, Matrix states, Matrix inputs,
               std::optional<Matrix> out) const {
    Matrix sum = states.Rows(span.slot, 1);
    if (!span.from) ops.Zero(sum);
    if (span.from && *span.from != span.slot) ops.Copy(states.Rows(*span.from, 1), sum);
    for (int i = 0; i < span.rows; ++i) {
      const int row = span.first_row + i;
      const bool is_draft = i >= span.rows - span.drafts;
      if (is_draft) {
        ops.Copy(sum, out->Rows(row, 1));
        sum = out->Rows(row, 1);
      }
      ops.Scale(decay, sum);
      ops.Add(inputs.Rows(row, 1), sum);
      if (out && !is_draft) ops.Copy(sum, out->Rows(row, 1));
      for (const Snapshot& snapshot : span.snapshots) {
        if (snapshot.rows == i + 1) ops.Copy(sum, states.Rows(snapshot.slot, 1));
      }
    }
  }

  LinearWeights in;
  Vector decay;
};

struct DecayingSumOptions {
  int width = 0;

  std::unique_ptr<Mixer> Load(WeightLoader& loader, const std::string& layer, int hidden) const {
    auto w = std::make_unique<DecayingSum>();
    w->results = SplitOutputs(loader.shard(), width);
    const IndexRange local = w->results.local();
    w->decay = loader.LoadVector(layer + ".mixer.decay", width, 0, {local});
    w->in =
        LoadLinear(loader, layer + ".mixer.in", width, hidden, false, WeightRole::kLayer, {local});
    w->output = LoadSplitLinear(loader, layer + ".mixer.out", hidden, width, false);
    w->state = StateClaim{.state_floats = local.count, .input_floats = local.count};
    return w;
  }
};

Blueprint DescribeComposed() {
  constexpr int kHidden = 64;
  const RopeSpec three_pairs{{1, 0.25, 1.0 / 64}};
  const RopeSpec two_pairs{{0.5, 1.0 / 16}};
  const auto attention = [](AttentionOptions options) {
    options.names = {.module = "mixer", .query = "wq", .key = "wk", .value = "wv", .output = "wo"};
    return options;
  };
  const auto mlp = [](Activation activation) {
    return MlpOptions{.width = 32, .activation = activation, .names = {"ffn", "w1", "w3", "w2"}};
  };
  const MoeOptions moe{.experts = {.count = 3, .active = 2, .hidden = kHidden, .width = 32},
                       .activation = kGeGlu,
                       .names = {"ffn", "router"}};

  Blueprint blueprint{.vocab_size = 512,
                      .embedding_scale = 3,
                      .names = {.embedding = "tokens", .final_norm = "last_norm", .head = "output"},
                      .prefixes = {""}};
  const auto add = [&](NormNames norms, AnyOptions<Mixer> mixer,
                       AnyOptions<FeedForward> feed_forward = {}) {
    blueprint.layers.push_back({std::to_string(blueprint.layers.size()),
                                kHidden,
                                {.epsilon = 1e-5F},
                                std::move(norms),
                                std::move(mixer),
                                std::move(feed_forward)});
  };
  add({"n1"}, attention({.shape = {4, 1, 48}, .rope = three_pairs, .scale = 0.25}));
  add({"n1", "n2", "n3", "n4"}, attention({.shape = {4, 2, 8}, .rope = two_pairs, .window = 20}),
      mlp(kGeGlu));
  add({"n1", "", "", "n4"}, DecayingSumOptions{40}, moe);
  add({"n1"}, attention({.shape = {4, 2, 8}, .window = 20}));
  add({"n1"}, attention({.shape = {4, 4, 16}, .rope = three_pairs, .window = 40}));
  add({"n1"}, DecayingSumOptions{72});
  add({.before_feed_forward = "n3"}, {}, mlp(kSwiGlu));
  return blueprint;
}

std::unique_ptr<Ops> Float32Ops() {
  return cpu::CreateCpuOps({.isa = cpu::ChooseIsa(), .dtype = DType::kFloat32});
}

Model LoadComposed(Ops& ops, const Shard& shard = {}) {
  const auto tensors = OpenStoredTensors(Fixture("models/composed"));
  DeviceLoader loader(ops, *tensors, Quantization::kNone, shard, DType::kFloat32);
  Model model = BuildModel(DescribeComposed(), loader);
  tensors->CheckAllClaimed();
  return model;
}

NeuralDrafter AsDrafter(Model model) {
  struct Network final : DraftNetwork {
    explicit Network(Model loaded) : model(std::move(loaded)) {}
    std::int64_t ScratchWidth() const override { return lockstep::ScratchWidth(model); }
    void Run(Ops& ops, const ModelInput& input, const ModelMemory& memory, Matrix /*features*/,
             Scratch scratch, Matrix out) const override {
      Forward(ops, model, input, memory, scratch, out);
    }
    Model model;
  };
  NeuralDrafter drafter{.head = {.weight = model.head},
                        .width = model.hidden(),
                        .known_tokens = model.vocab_size(),
                        .kv = AssignDrafterGroups(model.layers, 0),
                        .state = model.state};
  drafter.network = std::make_unique<Network>(std::move(model));
  return drafter;
}

struct ComposedSetup {
  int blocks = 1024;
  int block_size = 16;
  bool drafts_for_itself = false;
  Shard shard;
};

std::unique_ptr<ModelRunner> StartComposed(const ComposedSetup& setup) {
  SetLogLevel(LogLevel::kError);
  auto ops = Float32Ops();
  Model model = LoadComposed(*ops, setup.shard);
  ExecutorInfo info{.vocab_size = model.vocab_size(),
                    .max_model_len = 256,
                    .cache = {setup.block_size, setup.blocks, model.windows, /*state_slots=*/48}};
  std::optional<NeuralDrafter> drafter;
  if (setup.drafts_for_itself) {
    drafter = AsDrafter(LoadComposed(*ops));
    info.drafter = DraftRunner::Describe(DraftMethod::kDraftModel, *drafter);
  }
  return std::make_unique<ModelRunner>(
      std::move(ops), std::move(model), std::move(drafter), std::move(info),
      ExecutorOptions{.max_batch_tokens = 256, .poison_stale_slots = true});
}

// Returns the usage of all replies, after comparing them with those of the plainest configuration.
Usage ExpectPlainReplies(const ComposedSetup& setup, const EngineOptions& options, int at_once) {
  const std::vector<Request> requests = MixedRequests(30);
  const auto serve = [&](const ComposedSetup& with, EngineOptions engine_options, int count) {
    const Vocabulary none(std::vector<Vocabulary::Entry>{});
    LocalExecutor executor(StartComposed(with));
    engine_options.scheduler.max_num_batched_tokens = 256;
    Engine engine(executor, none, engine_options);
    return Serve(engine, requests, count);
  };
  const auto expected =
      serve({}, {.speculation = {.num_speculative_tokens = 0}, .enable_prefix_caching = false}, 1);
  const auto actual = serve(setup, options, at_once);
  for (int i = 0; i < Count(requests); ++i) {
    EXPECT_NE(expected[i].finish->reason, FinishReason::kError);
    EXPECT_EQ(Difference(actual[i], expected[i]), std::nullopt) << "request " << i;
  }
  return TotalUsage(actual);
}

TEST(ComposedFamily, AgreesWithPyTorch) {
  const Expected expected = ReadExpected("composed");
  EXPECT_LT(LargestError(Score(*StartComposed({}), expected.tokens), expected), 1e-4);
}

TEST(ComposedFamily, HasACacheGroupForEachWindowAndShape) {
  using testing::ElementsAre;
  using testing::FieldsAre;
  const auto ops = Float32Ops();
  const Model model = LoadComposed(*ops);
  const auto group = [](int layers, int kv_heads, int head_dim) {
    return FieldsAre(layers, kv_heads, head_dim, 16, DType::kFloat32, 0, testing::_);
  };
  EXPECT_THAT(model.windows, ElementsAre(0, 20, 40));
  EXPECT_THAT(model.kv, ElementsAre(group(1, 1, 48), group(2, 2, 8), group(1, 4, 16)));
  // A block takes as much as the largest group's keys and values, not the sum of all groups'.
  EXPECT_EQ(SharedBlockBytes(model.kv), 2 * 4 * 16 * 16 * 4);
  EXPECT_EQ(model.ropes.specs().size(), 2);
}

// In so small a pool each block serves groups of every shape in turn.
TEST(ComposedFamily, KeepsItsBitsThroughDraftsPreemptionAndCacheHits) {
  const SpeculativeConfig ngram{.num_speculative_tokens = 5,
                                .adaptive = false,
                                .prompt_lookup_min = 2,
                                .prompt_lookup_max = 4};
  const Usage squeezed = ExpectPlainReplies({.blocks = 24}, {.speculation = ngram}, 30);
  EXPECT_GT(squeezed.preemptions, 0);
  EXPECT_GT(squeezed.accepted_draft_tokens, 0);
  EXPECT_GT(squeezed.rejected_draft_tokens, 0);
  EXPECT_GT(ExpectPlainReplies({.block_size = 32}, {.speculation = ngram}, 2).cached_tokens, 0);
}

// A drafter has a cache of its own for each shape. With the target's weights it is always right.
TEST(ComposedFamily, DraftsItsOwnReplyWithoutAMiss) {
  const Vocabulary none(std::vector<Vocabulary::Entry>{});
  LocalExecutor executor(StartComposed({.drafts_for_itself = true}));
  Engine engine(
      executor, none,
      {.scheduler = {.max_num_batched_tokens = 256},
       .speculation = {
           .num_speculative_tokens = 3, .adaptive = false, .method = DraftMethod::kDraftModel}});
  std::vector<Request> requests = MixedRequests(4);
  for (Request& request : requests) {
    request.sampling = {.temperature = 0};
    request.stopping = {.max_tokens = 41};
  }
  const Usage usage = TotalUsage(Serve(engine, requests, 4));
  EXPECT_GT(usage.accepted_draft_tokens, 100);
  EXPECT_EQ(usage.rejected_draft_tokens, 0);
}

TEST(ComposedFamily, GivesTheBitsOfALoneRankOnThree) {
  const std::vector<TokenId> tokens = ReadExpected("composed").tokens;
  const std::vector<Sample> lone = Score(*StartComposed({}), tokens, 50);
  const std::vector<RankGroup> group = MakeGroup(3);
  std::array<std::unique_ptr<Communicator>, 3> links;
  OnEachRank(3, [&](int rank) {
    links[rank] = ConnectGloo(group[rank]);
    EXPECT_TRUE(Score(*StartComposed({.shard = {rank, 3, links[rank].get()}}), tokens, 50) == lone);
  });
}

}  // namespace
}  // namespace lockstep::test
