#include "harness/hash_executor.h"

#include <algorithm>
#include <array>
#include <limits>
#include <stdexcept>
#include <utility>

#include "base/check.h"
#include "harness/dice.h"

namespace lockstep::test {

const Vocabulary& HashExecutor::vocabulary() {
  static const Vocabulary vocabulary = [] {
    std::vector<Vocabulary::Entry> entries{{"<eos>", true}};
    for (const char* bytes : {"a", "b", "c", "d", "e", " ", "ab", "ba", "abc", "cd", " a", "aa",
                              "e ", "\xC3", "\xA9", "é", "\xE2\x82", "\xAC", "dd"}) {
      entries.push_back({bytes});
    }
    entries.push_back({"<mark>", true});
    return Vocabulary(std::move(entries));
  }();
  return vocabulary;
}

HashExecutor::HashExecutor(CacheLayout layout, int max_model_len,
                           std::optional<DrafterInfo> drafter, Clock clock)
    : LocalExecutor(static_cast<Runner&>(*this), std::move(clock)),
      info_{.vocab_size = kVocabSize,
            .max_model_len = max_model_len,
            .cache = std::move(layout),
            .drafter = std::move(drafter)},
      sampler_(cpu::SupportedIsas().back()),
      slots_(info_.cache.blocks * info_.cache.block_size, kNan),
      states_(info_.cache.state_slots, kNan) {}

void HashExecutor::Submit(Step step) {
  busy_ = true;
  if (on_submit) on_submit(step);
  LocalExecutor::Submit(std::move(step));
}

StepResult HashExecutor::Collect() {
  busy_ = false;
  return LocalExecutor::Collect();
}

std::uint64_t HashExecutor::Combine(std::uint64_t a, std::uint64_t b) {
  return a == kNan || b == kNan ? kNan : Mix(a, b) | 1;
}

BatchResult HashExecutor::Run(const Batch& batch) {
  const int size = info_.cache.block_size;
  for (const auto& [block, first_slot, group] : batch.stale) {
    for (int slot = first_slot; slot < size; ++slot) slots_.at(ToIndex(block) * size + slot) = kNan;
  }

  draft_inputs_.clear();
  BatchResult result;
  std::vector<SampleSpec> specs;
  for (const BatchEntry& entry : batch.entries) {
    specs.insert(specs.end(), entry.samples.begin(), entry.samples.end());
  }
  if (batch.complete_specs) batch.complete_specs(specs);
  std::span<const SampleSpec> rest = specs;
  for (const BatchEntry& entry : batch.entries) {
    result.push_back(RunEntry(entry, rest));
    rest = rest.subspan(entry.samples.size());
  }
  RuinIfThrows([&] {
    for (const BatchEntry& entry : batch.entries) {
      if (std::ranges::count(entry.tokens, kFatalToken) > 0)
        throw std::runtime_error("fatal token");
    }
    if (after_run) after_run(batch);
  });
  return result;
}

std::vector<Sample> HashExecutor::RunEntry(const BatchEntry& entry,
                                           std::span<const SampleSpec> specs) {
  const int rows = Count(entry.tokens);
  CHECK(entry.drafts < rows && entry.start + rows <= info_.max_model_len, "rows {}+{}, {} drafts",
        entry.start, rows, entry.drafts);
  CHECK(entry.first_sampled_row >= 0 && entry.first_sampled_row + Count(entry.samples) == rows,
        "{} samples from row {} of {}", entry.samples.size(), entry.first_sampled_row, rows);
  CHECK(entry.state.has_value() == !states_.empty(), "the entry's state does not suit the model");

  std::uint64_t state = 1;
  if (entry.state && entry.start > 0) {
    state = states_.at(ToIndex(entry.state->snapshot.value_or(entry.state->slot)));
  }
  std::vector<Sample> samples;
  for (int row = 0; row < rows; ++row) {
    const TokenId token = entry.tokens[row];
    CHECK(ToIndex(token) >= 0 && ToIndex(token) < kVocabSize, "token {}", ToIndex(token));
    std::uint64_t hidden = token == kNanToken ? kNan : Combine(ToIndex(token) + 1, 1);
    hidden = Attend(entry, entry.start + row, hidden);
    if (entry.state) {
      state = Combine(state, hidden);
      if (row >= rows - entry.drafts) {
        draft_inputs_[entry.state->slot].push_back(hidden);
      } else {
        Save(entry.state->saves, row + 1, state);
        if (row + 1 == rows - entry.drafts) Write(states_.at(ToIndex(entry.state->slot)), state);
      }
      hidden = state;
    }
    if (row < entry.first_sampled_row) continue;
    samples.push_back(SampleRow(hidden, token, specs[row - entry.first_sampled_row]));
  }
  return samples;
}

// One layer for each group.
std::uint64_t HashExecutor::Attend(const BatchEntry& entry, int position, std::uint64_t hidden) {
  for (int group = 0; group < info_.cache.groups(); ++group) {
    const BlockTable& table = entry.tables.at(group);
    const int window = info_.cache.windows[group];
    Write(Slot(table, position), Combine(hidden, position + 1));
    for (int key = window == 0 ? 0 : std::max(0, position - window + 1); key <= position; ++key) {
      hidden = Combine(hidden, Slot(table, key));
    }
  }
  return hidden;
}

Sample HashExecutor::SampleRow(std::uint64_t hidden, TokenId token, const SampleSpec& spec) {
  std::array<float, kVocabSize> logits{};
  logits.fill(-1000);
  for (int i = 0; i < kPlainTokens; ++i) {
    logits.at(i) = static_cast<float>(Mix(hidden, i) >> 40) * 0x1p-22F;
  }
  logits.at(ToIndex(Successor(token))) += 3;
  logits.at(ToIndex(kEos)) -= 0.2F;
  if (hidden == kNan) logits.at(7) = std::numeric_limits<float>::quiet_NaN();
  return sampler_.Run(logits, spec);
}

void HashExecutor::Replay(std::span<const StateReplay> replays) {
  for (const StateReplay& replay : replays) {
    std::uint64_t state = states_.at(ToIndex(replay.slot));
    const std::vector<std::uint64_t>& inputs = draft_inputs_[replay.slot];
    CHECK(replay.rows > 0 && replay.rows <= Count(inputs), "a replay of {} of {} drafts",
          replay.rows, inputs.size());
    for (int row = 0; row < replay.rows; ++row) {
      state = Combine(state, inputs[row]);
      Save(replay.saves, row + 1, state);
    }
    Write(states_.at(ToIndex(replay.slot)), state);
  }
  RuinIfThrows([this] {
    if (after_replay) after_replay();
  });
}

std::vector<std::vector<TokenId>> HashExecutor::Draft(std::span<const DraftEntry> entries) {
  for (const DraftEntry& entry : entries) {
    const int end = Count(entry.tokens) + entry.count;
    CHECK(entry.count > 0 && entry.count <= info_.drafter.value().max_tokens &&
              end <= info_.max_model_len,
          "a draft of {} tokens up to position {}", entry.count, end);
    CHECK(entry.state.has_value() == !states_.empty(), "the entry's state does not suit the model");
    // A drafter may scribble on the slots of the rows that are yet to be verified.
    for (int position = Count(entry.tokens) - 1; position < end; ++position) {
      for (const BlockTable& table : entry.tables) Slot(table, position) = 0xBAD;
    }
  }
  return draft(entries);
}

std::uint64_t& HashExecutor::Slot(const BlockTable& table, int position) {
  const int size = info_.cache.block_size;
  CHECK(position / size < Count(table) && table[position / size] != kNoBlock,
        "position {} has no block", position);
  return slots_[ToIndex(table[position / size]) * size + position % size];
}

void HashExecutor::Write(std::uint64_t& slot, std::uint64_t value) {
  slot = value;
  written_.push_back(&slot);
}

void HashExecutor::Save(std::span<const StateSave> saves, int rows, std::uint64_t state) {
  for (const StateSave& save : saves) {
    if (save.rows == rows) Write(states_.at(ToIndex(save.to)), state);
  }
}

void HashExecutor::RuinIfThrows(const std::function<void()>& call) {
  std::vector<std::uint64_t*> written = std::exchange(written_, {});
  std::ranges::sort(written);
  CHECK(std::ranges::adjacent_find(written) == written.end(), "a slot was written twice");
  try {
    call();
  } catch (...) {
    for (std::uint64_t* slot : written) *slot = 0xBAD;
    throw;
  }
}

}  // namespace lockstep::test
