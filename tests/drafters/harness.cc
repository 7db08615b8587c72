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
              {.scheduler = {.max_num_batched_tokens = options.batch_limits().tokens},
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
    : executor_(executor), tokens_(std::move(tokens)) {
  const ExecutorInfo& info = executor.info();
  const int blocks = CeilDiv(info.max_model_len, info.cache.block_size);
  for (int group = 0; group < info.cache.groups(); ++group) {
    BlockTable& table = tables_.emplace_back();
    for (int i = blocks; i > 0; --i) table.push_back(BlockId{group * blocks + i});
  }
  if (info.cache.state_slots > 0) state_ = StateId{1};
  step_.release_all = true;
  step_.admitted = {{RequestId{}, tokens_, Count(tokens_), {std::move(sampling)}, tables_}};
  const int half = Count(tokens_) / 2;
  Run(0, half, half, {});
  Run(half, Count(tokens_) - 1 - half, Count(tokens_) - 2, {});
}

std::vector<TokenId> Stepper::Draft(int count) {
  step_.drafts = {{.count = count, .state = state_}};
  const StepResult result = Submit();
  if (result.draft_error) throw Error("{}", *result.draft_error);
  return result.drafts.at(0);
}

void Stepper::Commit(std::span<const TokenId> drafts, std::span<const TokenId> committed) {
  Run(Count(tokens_) - 1, 1, Count(tokens_) - 1, drafts);
  if (const int accepted = Count(committed) - 1; state_ && accepted > 0) {
    step_.replays = {{*state_, accepted}};
  }
  step_.updates = {
      {.committed = {committed.begin(), committed.end()}, .blocks = Count(tables_.front())}};
  tokens_.insert(tokens_.end(), committed.begin(), committed.end());
}

void Stepper::Run(int start, int rows, int first_sampled, std::span<const TokenId> drafts) {
  StepSpan span{.start = start,
                .committed_rows = rows,
                .first_sampled = first_sampled,
                .draft = {drafts.begin(), drafts.end()}};
  if (state_) span.state = {.slot = *state_};
  const int size = executor_.info().cache.block_size;
  for (int group = 0; group < Count(tables_); ++group) {
    step_.stale.push_back({tables_[group][start / size], start % size, group});
  }
  step_.spans = {span};
  Submit();
}

StepResult Stepper::Submit() {
  executor_.Submit(std::exchange(step_, {}));
  return executor_.Collect();
}

}  // namespace lockstep::test
