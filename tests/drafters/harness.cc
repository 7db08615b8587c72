#include "harness.h"

#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace lockstep::test {

SpeculativeConfig Pinned(DraftMethod method, int k, std::optional<std::string> model) {
  return {.num_speculative_tokens = k,
          .adaptive = false,
          .prompt_lookup_min = 2,
          .prompt_lookup_max = 4,
          .method = method,
          .model = std::move(model)};
}

ServedModel LoadTiny(const std::filesystem::path& target, const SpeculativeConfig& speculation,
                     ExecutorOptions options) {
  SetLogLevel(LogLevel::kError);
  options.threads = options.threads.value_or(1);
  options.max_model_len = options.max_model_len.value_or(256);
  if (!options.kv_cache_bytes) options.blocks = options.blocks.value_or(1024);
  options.poison_stale_slots = true;
  return LoadModel({.model = target, .executor = options, .speculation = speculation});
}

std::string Refusal(const std::filesystem::path& target, const SpeculativeConfig& speculation,
                    const ExecutorOptions& options) {
  try {
    LoadTiny(target, speculation, options);
  } catch (const ConfigError& error) {
    return error.what();
  }
  return {};
}

std::string Differences(const Outcome& actual, const Outcome& expected) {
  for (int i = 0; i < Count(actual.replies); ++i) {
    const Transcript& reply = actual.replies[i];
    const std::string difference =
        Difference(reply, expected.replies.at(i)).value_or(reply.finish.value().error);
    if (!difference.empty()) return fmt::format("request {}: {}", i, difference);
  }
  return {};
}

TinyServer::TinyServer(const std::filesystem::path& target, const SpeculativeConfig& speculation,
                       const ExecutorOptions& options)
    : model_(LoadTiny(target, speculation, options)),
      engine_(*model_.executor, model_.tokenizer->vocabulary(),
              {.scheduler = {.max_num_batched_tokens = options.max_batch_tokens},
               .speculation = speculation,
               .eos_tokens = model_.eos_tokens},
              [this](const EngineReport& report) { rounds_ += Count(report.drafts); }) {}

Outcome TinyServer::Run(std::span<const Request> requests, int at_once) {
  Outcome outcome{Serve(engine_, requests, at_once)};
  outcome.usage = TotalUsage(outcome.replies);
  outcome.rounds = std::exchange(rounds_, 0);
  return outcome;
}

Request Continue(std::vector<TokenId> prompt, int max_tokens) {
  return {.prompt = {std::move(prompt)},
          .sampling = {.temperature = 0},
          .stopping = {.max_tokens = max_tokens, .ignore_eos = true},
          .logprobs = 1};
}

Stepper::Stepper(Executor& executor, std::vector<TokenId> tokens, SamplingOptions sampling)
    : executor_(executor), tokens_(std::move(tokens)), sampling_(std::move(sampling)) {
  const ExecutorInfo& info = executor.info();
  for (int i = info.cache.BlocksFor(info.max_model_len); i > 0; --i) table_.push_back(BlockId{i});
  if (info.cache.state_slots > 0) state_ = StateId{1};
  const int half = Count(tokens_) / 2;
  Run(0, {tokens_.begin(), tokens_.begin() + half}, 0);
  Run(half, {tokens_.begin() + half, tokens_.end() - 1}, 0);
}

DraftEntry Stepper::Entry(int count) const {
  return {RequestId{1}, tokens_, count, {table_}, state_, {sampling_, tokens_, {}}};
}

std::vector<TokenId> Stepper::Draft(int count) {
  return executor_.Draft(std::vector{Entry(count)}).at(0);
}

void Stepper::Commit(std::span<const TokenId> drafts, std::span<const TokenId> committed) {
  std::vector<TokenId> rows{tokens_.back()};
  for (const TokenId draft : drafts) rows.push_back(draft);
  Run(Count(tokens_) - 1, rows, Count(drafts));
  if (const int accepted = Count(committed) - 1; state_ && accepted > 0) {
    executor_.Replay(std::vector<StateReplay>{{*state_, accepted}});
  }
  tokens_.insert(tokens_.end(), committed.begin(), committed.end());
}

void Stepper::Run(int start, std::vector<TokenId> tokens, int drafts) {
  BatchEntry entry{RequestId{1}, start, std::move(tokens), drafts, {table_}};
  if (state_) entry.state = {.slot = *state_};
  const int size = executor_.info().cache.block_size;
  executor_.Run({.stale = {{table_[start / size], start % size}}, .entries = {entry}});
}

}  // namespace lockstep::test
