#include "executor/model_runner.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "base/check.h"

namespace lockstep {
namespace {

// Logits exist for this many rows at a time: enough that the head's product is bound by arithmetic
// rather than by reading its weights, and 37 MiB for a vocabulary of 150,000.
constexpr int kLogitRows = 64;

std::int64_t ScratchFloats(const Model& model, int max_batch_tokens) {
  const std::int64_t features = max_batch_tokens * Scratch::Width(model.hidden());
  const std::int64_t layers = max_batch_tokens * ScratchWidth(model);
  const std::int64_t logits =
      std::min(max_batch_tokens, kLogitRows) * Scratch::Width(model.vocab_size());
  return features + std::max(layers, logits);
}

// Where a slot lies depends on the group, and a whole block may go to any group next.
void Poison(const KvCaches& caches, const BlockTail& tail) {
  for (int group = 0; group < Count(caches); ++group) {
    if (tail.first_slot == 0 || group == tail.group)
      caches[group]->Poison(tail.block, tail.first_slot);
  }
}

}  // namespace

ModelRunner::ModelRunner(std::unique_ptr<Ops> ops, Model model,
                         std::optional<NeuralDrafter> drafter, ExecutorInfo info,
                         const ExecutorOptions& options)
    : ops_(std::move(ops)),
      model_(std::move(model)),
      info_(std::move(info)),
      max_batch_tokens_(options.batch_limits().tokens),
      poison_stale_slots_(options.poison_stale_slots),
      caches_(ops_->CreateKvCaches(WithBlockSize(model_.kv, info_.cache.block_size),
                                   info_.cache.blocks)),
      scratch_floats_(ScratchFloats(model_, max_batch_tokens_)),
      scratch_(ops_->Allocate(scratch_floats_)) {
  input_.sequences.resize(info_.cache.groups());
  if (drafter) drafter_.emplace(*ops_, std::move(*drafter), model_, info_, options);
  if (!model_.state.empty()) {
    const int slots = info_.cache.state_slots + (drafter_ ? drafter_->borrowed_states() : 0);
    recurrent_.emplace(*ops_, model_.state, slots, max_batch_tokens_);
  }
}

std::int64_t ModelRunner::WorkingBytes(const Model& model, int max_batch_tokens) {
  const std::int64_t log = RecurrentState::LogFloats(model.state, max_batch_tokens);
  return (ScratchFloats(model, max_batch_tokens) + log) * SizeOf(DType::kFloat32);
}

BatchResult ModelRunner::Run(const Batch& batch) {
  if (poison_stale_slots_) {
    for (const BlockTail& tail : batch.stale) {
      Poison(caches_, tail);
      if (drafter_) drafter_->Poison(tail);
    }
  }
  if (batch.entries.empty()) return {};

  Flatten(batch);
  if (recurrent_) recurrent_->Describe(batch.entries, input_);
  Scratch scratch(scratch_.get(), scratch_floats_);
  const Matrix features = scratch.Take(Count(input_.wanted), model_.hidden());
  const Taps taps = drafter_ ? drafter_->TapsFor(Count(input_.tokens)) : Taps{};
  Forward(*ops_, model_, input_, Memory(), scratch, features, taps);
  if (drafter_) {
    drafter_->Observe(input_, taps);
    drafter_->KeepFinalStates(batch.entries, features);
  }
  if (batch.complete_specs) {
    ops_->Finish();  // A device that puts work off would otherwise idle until the specs are
                     // complete.
    batch.complete_specs(specs_);
  }
  SampleFeatures(features, scratch);
  ops_->Finish();

  BatchResult result;
  result.reserve(batch.entries.size());
  auto next = std::make_move_iterator(samples_.begin());
  for (const BatchEntry& entry : batch.entries) {
    result.emplace_back(next, next + Count(entry.samples));
    next += Count(entry.samples);
  }
  return result;
}

void ModelRunner::Replay(std::span<const StateReplay> replays) {
  if (recurrent_ && !replays.empty()) recurrent_->Replay(model_, replays);
}

std::vector<std::vector<TokenId>> ModelRunner::Draft(std::span<const DraftEntry> entries) {
  if (!drafter_) return {};
  auto drafts = drafter_->Draft(entries, Memory());
  ops_->Finish();
  return drafts;
}

ModelMemory ModelRunner::Memory() const {
  ModelMemory memory{.caches = caches_};
  if (recurrent_) recurrent_->Lend(memory);
  return memory;
}

void ModelRunner::Flatten(const Batch& batch) {
  input_.tokens.clear();
  input_.positions.clear();
  for (std::vector<SequenceSpan>& group : input_.sequences) group.clear();
  input_.wanted.clear();
  input_.earlier_tokens.clear();
  specs_.clear();
  for (const BatchEntry& entry : batch.entries) {
    const int rows = Count(entry.tokens);
    const int sampled = Count(entry.samples);
    CHECK(rows > 0 && entry.start >= 0 && entry.start + rows <= info_.max_model_len,
          "an entry has {} tokens from position {}", rows, entry.start);
    CHECK(entry.tables.size() == input_.sequences.size(), "an entry has {} block tables",
          entry.tables.size());
    CHECK(
        sampled == 0 || (entry.first_sampled_row >= 0 && entry.first_sampled_row + sampled <= rows),
        "{} samples from row {} exceed {} rows", sampled, entry.first_sampled_row, rows);

    const int first_sampled = Count(input_.tokens) + entry.first_sampled_row;
    for (int i = 0; i < sampled; ++i) input_.wanted.push_back(first_sampled + i);
    specs_.insert(specs_.end(), entry.samples.begin(), entry.samples.end());
    input_.tokens.insert(input_.tokens.end(), entry.tokens.begin(), entry.tokens.end());
    const std::span earlier =
        entry.earlier_tokens.last(std::min(model_.lookback, Count(entry.earlier_tokens)));
    input_.earlier_tokens.emplace_back(earlier.begin(), earlier.end());
    for (int i = 0; i < rows; ++i) input_.positions.push_back(entry.start + i);
    for (int group = 0; group < Count(entry.tables); ++group) {
      const BlockTable& blocks = entry.tables[group];
      CHECK(Count(blocks) >= CeilDiv(entry.start + rows, info_.cache.block_size),
            "{} blocks do not cover {} positions", blocks.size(), entry.start + rows);
      input_.sequences[group].push_back({.rows = rows, .start = entry.start, .blocks = blocks});
    }
  }
  CHECK(Count(input_.tokens) <= max_batch_tokens_, "a batch has {} tokens, above the limit of {}",
        input_.tokens.size(), max_batch_tokens_);
}

void ModelRunner::SampleFeatures(Matrix features, Scratch scratch) {
  samples_.assign(features.rows, Sample{});
  const Matrix room = scratch.Take(std::min(features.rows, kLogitRows), model_.vocab_size());
  for (int first = 0; first < features.rows; first += kLogitRows) {
    const int rows = std::min(kLogitRows, features.rows - first);
    const Matrix logits = room.Rows(0, rows);
    ComputeLogits(*ops_, model_, features.Rows(first, rows), logits);
    ops_->SampleRows(logits, std::span(specs_).subspan(first, rows),
                     std::span(samples_).subspan(first, rows));
  }
}

}  // namespace lockstep
