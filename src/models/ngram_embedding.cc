#include "models/ngram_embedding.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "base/error.h"
#include "models/short_conv.h"

namespace lockstep {
namespace {

// Every rank has all of it. The table's rows are gathered on the host, also for a GPU.
struct NgramEmbedding final : StreamStage {
  std::int64_t ScratchWidth() const override {
    return Scratch::Width(key.inputs()) + 2 * Scratch::Width(key.outputs()) +
           Scratch::Width(value.outputs()) + Scratch::Width(key.outputs() / value.outputs());
  }

  void Apply(const ForwardContext& context, Scratch scratch, Matrix x) const override {
    Ops& ops = context.ops;
    const int hidden = value.outputs();
    const auto normalize = [&](const NormWeights& norm, Matrix from, Matrix to) {
      ops.GroupRmsNorm(from, hidden, norm.gain, norm.epsilon, to);
    };
    const Matrix e = scratch.Take(x.rows, key.inputs());
    const Matrix keys = scratch.Take(x.rows, x.cols);
    const Matrix queries = scratch.Take(x.rows, x.cols);
    const Matrix v = scratch.Take(x.rows, hidden);
    const Matrix matches = scratch.Take(x.rows, x.cols / hidden);
    LookUp(ops, context.input, e);
    ops.Linear(e, std::array{key.Into(keys), value.Into(v)});
    normalize(key_norm, keys, keys);
    normalize(query_norm, x, queries);
    ops.MatchStreams(keys, queries, matches);

    const Matrix gated = keys;
    const Matrix convolved = queries;
    ops.Zero(gated);
    ops.AddToStreams(v, matches, gated);
    ops.Add(gated, x);
    normalize(conv_norm, gated, gated);
    state.value().LogDrafts(context, gated);
    ops.CausalConv(gated, context.input.states, conv, state.value().States(context.memory),
                   convolved);
    ops.Add(convolved, x);
  }

  void ReplayDrafts(Ops& ops, std::span<const StateSpan> spans,
                    const ModelMemory& memory) const override {
    const StateClaim& claim = state.value();
    ops.CausalConv(claim.Log(memory), spans, conv, claim.States(memory), std::nullopt);
  }

  // The rows depend on tokens alone, so they need no state that could be rolled back or shared.
  void LookUp(Ops& ops, const ModelInput& input, Matrix out) const {
    std::vector<std::int64_t> rows;
    auto next = input.tokens.begin();
    for (int i = 0; i < Count(input.sequences.front()); ++i) {
      const SequenceSpan& span = input.sequences.front()[i];
      std::vector<TokenId> tokens = input.earlier_tokens.at(i);
      CHECK(Count(tokens) >= std::min(span.start, lookback), "{} tokens before position {}",
            tokens.size(), span.start);
      for (int row = 0; row < span.rows; ++row) {
        tokens.push_back(*next++);
        hash.AppendRows(tokens, rows);
      }
    }
    std::vector<float> values(static_cast<std::size_t>(out.rows) * out.cols);
    table->Gather(ops.HostThreads(), rows, values);
    ops.Upload(values, out);
  }

  NgramHash hash;
  std::unique_ptr<HostTable> table;
  LinearWeights key;
  LinearWeights value;
  NormWeights key_norm;
  NormWeights query_norm;
  NormWeights conv_norm;
  CausalConvSpec conv;
};

NgramHash LoadNgramHash(WeightLoader& loader, const std::string& module, NgramHash hash,
                        std::int64_t table_rows) {
  const auto read = [&](const char* name, std::vector<std::int64_t>& values) {
    const std::string tensor = Submodule(module, name);
    if (loader.Has(tensor)) values = loader.ReadIntegers(tensor, {Count(values)});
  };
  read("layer_multipliers", hash.multipliers);
  read("ngram_heads_vocab_sizes", hash.sizes);
  read("ngram_heads_offsets", hash.offsets);
  for (int head = 0; head < Count(hash.sizes); ++head) {
    const std::int64_t size = hash.sizes[head];
    const std::int64_t first = hash.offsets[head];
    if (size > 0 && first >= 0 && size <= table_rows - first) continue;
    throw ConfigError(
        "{0}.ngram_heads_vocab_sizes and {0}.ngram_heads_offsets give head {1} the {2} rows from "
        "{3} on, "
        "but "
        "config.json implies a table of {4}. Check that the two come from the same model.",
        module, head, size, first, table_rows);
  }
  // These are left over from training, and vLLM ignores them too.
  loader.SkipPrefix(module + ".hashstats_");
  loader.SkipPrefix(module + ".token_lookup");
  return hash;
}

}  // namespace

std::unique_ptr<StreamStage> NgramEmbeddingOptions::Load(WeightLoader& loader,
                                                         const std::string& layer,
                                                         int hidden) const {
  const std::string name = Submodule(layer, module);
  const int width = streams * hidden;
  const int inputs = Count(hash.sizes) * table.width;
  auto w = std::make_unique<NgramEmbedding>();
  w->hash = LoadNgramHash(loader, name + ".ple_embedding", hash, table.rows);
  w->table = loader.OpenTable(name + ".ple_embedding.ngram_embedding", table);
  w->key = LoadLinear(loader, name + ".key_proj", width, inputs, false);
  w->value = LoadLinear(loader, name + ".value_proj", hidden, inputs, false);
  w->key_norm = LoadNorm(loader, name + ".norm_key", width, norm);
  w->query_norm = LoadNorm(loader, name + ".norm_query", width, norm);
  w->conv_norm = LoadNorm(loader, name + ".norm_conv", width, norm);
  const CausalConvShape shape{
      .channels = width, .width = conv_width, .dilation = Count(hash.multipliers)};
  w->conv = LoadCausalConv(loader, name + ".conv1d", {.shape = shape, .silu = true});
  w->state = StateClaim{.state_floats = shape.StateFloats(), .input_floats = width};
  w->lookback = hash.lookback();
  return w;
}

}  // namespace lockstep
