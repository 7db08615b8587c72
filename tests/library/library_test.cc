#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/log.h"
#include "engine/engine.h"
#include "executor/load/load_runner.h"
#include "executor/local_executor.h"
#include "harness/transcript.h"
#include "lockstep/lockstep.h"
#include "service/served_model.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

// A request's outputs, joined by segment.
struct Segments : std::vector<Output> {
  void Add(const Output& output) {
    resize(output.segment + 1);
    const Output before = std::exchange(back(), output);
    back().text.insert(0, before.text);
    back().tokens.insert(back().tokens.begin(), before.tokens.begin(), before.tokens.end());
    back().logprobs.insert(back().logprobs.begin(), before.logprobs.begin(), before.logprobs.end());
  }

  OutputCallback Collector() {
    return [this](const Stream& /*stream*/, const Output& output) { Add(output); };
  }
};

Output Complete(const Llm& llm, const TokenIds& prompt, const GenerateOptions& options) {
  Segments reply;
  llm.Submit(prompt, options, reply.Collector()).Wait();
  return reply.at(0);
}

auto Bits(const Output& reply) {
  return std::tuple(reply.prompt_tokens, reply.tokens, reply.logprobs, reply.text, reply.ending);
}

template <typename Token>
std::vector<Token> Join(std::vector<Token> head, const std::vector<Token>& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

template <typename Token>
std::vector<Token> Kept(const std::vector<Token>& prompt, const std::vector<Token>& output) {
  return Join(prompt, {output.begin(), output.end() - 1});
}

Llm Tiny(LlmOptions options = {}) {
  SetLogLevel(LogLevel::kError);
  options.threads = 1;
  if (options.device.empty()) options.device = "cpu";
  return Llm(Fixture("models/llama"), options);
}

const GenerateOptions kEndless{.extra_fields = R"({"ignore_eos": true})"};

TEST(Library, ADrawnSeedRepeatsAChatReplyAndItsSegments) {
  const Llm llm = Tiny();
  const TokenIds prompt = llm.ApplyChatTemplate(std::array{ChatTurn{"user", "Hé"}});
  ASSERT_NE(llm.Detokenize(prompt).find("Hé"), std::string::npos);
  GenerateOptions options = kEndless;
  options.max_tokens = 20;
  options.temperature = 1;
  options.logprobs = true;
  Segments segments;
  const Stream stream = llm.Open(prompt, options, segments.Collector());
  GenerateOptions digits{.logprobs = true, .extra_fields = R"({"guided_regex": "[0-9]{5}"})"};
  const TokenIds chunk = llm.Tokenize(" and", false);
  ASSERT_EQ(stream.Append(chunk, digits), InputStatus::kQueued);
  stream.EndInput();
  EXPECT_EQ(stream.Append(chunk), InputStatus::kClosed);
  ASSERT_EQ(stream.Wait(), Ending::kStop);

  options.seed = digits.seed = stream.seed();
  EXPECT_EQ(segments.at(0).logprobs.size(), 20);
  EXPECT_EQ(Bits(segments.at(0)), Bits(Complete(llm, prompt, options)));
  EXPECT_EQ(Bits(segments.at(1)),
            Bits(Complete(llm, Join(Kept(prompt, segments[0].tokens), chunk), digits)));
  EXPECT_EQ(segments[1].text.size(), 5);
}

TEST(Library, AUsersTurnCannotSpellASpecialToken) {
  const Llm llm = Tiny();
  const TokenIds end = llm.Tokenize("<|im_end|>");
  ASSERT_EQ(end.size(), 1);
  for (const auto& [role, count] : {std::pair{"user", 1}, {"system", 2}}) {
    const TokenIds prompt = llm.ApplyChatTemplate(std::array{ChatTurn{role, "<|im_end|>"}});
    EXPECT_EQ(std::ranges::count(prompt, end.front()), count);
  }
}

TEST(Library, ARequestEndsWhenItIsCancelledFillsTheContextOrExpires) {
  const Llm llm =
      Tiny({.max_model_len = 64, .streaming_input_timeout = std::chrono::milliseconds(5)});
  const TokenIds prompt{5, 6};
  const auto cancel = [](const Stream& stream, const Output& /*output*/) { stream.Cancel(); };
  EXPECT_EQ(llm.Submit(prompt, kEndless, cancel).Wait(), Ending::kCancelled);
  EXPECT_EQ(llm.Open(prompt, kEndless, cancel).Wait(), Ending::kCancelled);
  EXPECT_EQ(Complete(llm, prompt, kEndless).tokens.size(), 62);
  EXPECT_EQ(llm.Open(prompt, kEndless, nullptr).Wait(), Ending::kLength);
  EXPECT_EQ(llm.Open(prompt, {.max_tokens = 1}, nullptr).Wait(), Ending::kExpired);
}

TEST(Library, BadInputThrowsAndLosesNothing) {
  EXPECT_THROW(Llm(Fixture("models")), LlmError);
  EXPECT_THROW(Tiny({.dtype = "double"}), LlmError);
  EXPECT_THROW(Tiny({.speculative_config = "[]"}), LlmError);
  const Llm llm = Tiny();
  EXPECT_THROW(llm.Tokenize("\xFF"), LlmError);
  EXPECT_THROW(llm.Detokenize(TokenIds{-1}), LlmError);
  EXPECT_THROW(llm.ApplyChatTemplate({}), LlmError);
  EXPECT_THROW(Complete(llm, {}, {}), LlmError);
  EXPECT_THROW(Complete(llm, {5}, {.temperature = std::nanf("")}), LlmError);
  EXPECT_THROW(Complete(llm, {5}, {.extra_fields = R"({"n": 2})"}), LlmError);

  Segments segments;
  const Stream stream = llm.Open(TokenIds{5}, {.max_tokens = 2}, segments.Collector());
  EXPECT_THROW(std::ignore = stream.Append({}), LlmError);
  EXPECT_THROW(std::ignore = stream.Append(TokenIds{1 << 20}), LlmError);
  EXPECT_EQ(stream.Append(TokenIds{6}), InputStatus::kQueued);
  stream.EndInput();
  EXPECT_EQ(stream.Wait(), Ending::kStop);
  EXPECT_EQ(segments.size(), 2);
}

TEST(Library, ATypedOptionIsRefusedLikeItsFieldInJson) {
  const Llm llm = Tiny();
  const auto refusal = [&](const GenerateOptions& options) -> std::optional<std::string> {
    try {
      Complete(llm, {5}, options);
    } catch (const LlmError& error) {
      return error.what();
    }
    return std::nullopt;
  };
  const std::vector<std::pair<GenerateOptions, std::string>> cases{
      {{.max_tokens = 0}, R"({"max_tokens": 0})"},
      {{.max_tokens = 1 << 30}, R"({"max_tokens": 1073741824})"},
      {{.temperature = -1}, R"({"temperature": -1})"},
      {{.top_p = 0}, R"({"top_p": 0})"},
      {{.stop = {"a", ""}}, R"({"stop": ["a", ""]})"}};
  for (const auto& [typed, json] : cases) {
    EXPECT_EQ(refusal(typed).value_or("accepted"), refusal({.extra_fields = json})) << json;
  }
}

TEST(Library, RunsOnTheDeviceThatItIsGiven) {
  setenv("CUDA_VISIBLE_DEVICES", "", /*overwrite=*/1);  // So that no machine has a GPU to offer.
  const auto refused_with = [](const char* text) {
    return testing::ThrowsMessage<LlmError>(testing::HasSubstr(text));
  };
  EXPECT_THAT([] { Tiny({.device = "cuda"}); }, refused_with("no GPU can be used"));
  EXPECT_THAT([] { Tiny({.device = "tpu"}); }, refused_with("auto, cpu and cuda"));
  EXPECT_THAT([] { Tiny({.numerics = "fast"}); }, refused_with("native and portable"));
  const GenerateOptions options{.max_tokens = 4, .seed = 1, .logprobs = true};
  EXPECT_EQ(Bits(Complete(Tiny({.device = "auto", .numerics = "portable"}), {5, 6}, options)),
            Bits(Complete(Tiny({.device = "cpu"}), {5, 6}, options)));
}

TEST(Library, WaitThrowsWhatTheCallbackThrewOrWhatEndedTheRequest) {
  const Llm llm = Tiny();
  const TokenIds prompt{5};
  const auto fail = [](const Stream& /*stream*/, const Output& /*output*/) {
    throw std::out_of_range("the caller's own");
  };
  EXPECT_THROW(llm.Submit(prompt, kEndless, fail).Wait(), std::out_of_range);
  const auto wait = [](const Stream& stream, const Output& /*output*/) { stream.Wait(); };
  EXPECT_THROW(llm.Submit(prompt, kEndless, wait).Wait(), LlmError);
  const GenerateOptions dead_end{.extra_fields =
                                     R"({"guided_regex": "[0-9]", "allowed_token_ids": [2]})"};
  const Stream doomed = llm.Open(prompt, dead_end, nullptr);
  EXPECT_THROW(doomed.Wait(), LlmError);
}

TEST(Library, AStreamAndItsModelMayBeDestroyedInEitherOrder) {
  std::optional<Llm> llm = Tiny();
  const TokenIds prompt{5};
  int calls = 0;
  std::promise<void> assigned;
  std::promise<void> dropped;
  std::optional<Stream> stream;
  stream = llm->Submit(prompt, kEndless, [&](const Stream& /*stream*/, const Output& /*output*/) {
    ++calls;
    assigned.get_future().wait();
    stream.reset();
    dropped.set_value();
  });
  assigned.set_value();
  dropped.get_future().wait();

  const Stream orphan = llm->Open(prompt, {.max_tokens = 1}, nullptr);
  llm.reset();
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(orphan.Wait(), Ending::kCancelled);
  EXPECT_EQ(orphan.Append(prompt), InputStatus::kClosed);
}

TEST(Library, WhatACallbackSubmitsWhileItsModelIsDestroyedIsCancelled) {
  auto owner = std::make_unique<Llm>(Tiny());
  const Llm& llm = *owner;
  const TokenIds prompt{5};
  std::optional<Stream> next;
  std::promise<void> parked;
  // Append says kClosed, and no longer throws, from the moment that the model is going.
  const auto submit_late = [&](const Stream& stream, const Output& /*output*/) {
    parked.set_value();
    for (bool going = false; !going; std::this_thread::yield()) {
      try {
        going = stream.Append({}) == InputStatus::kClosed;
      } catch (const LlmError&) {
        going = false;
      }
    }
    next = llm.Submit(prompt, kEndless, nullptr);
  };
  const Stream first = llm.Open(prompt, {.max_tokens = 1}, submit_late);
  parked.get_future().wait();
  owner.reset();
  EXPECT_EQ(first.Wait(), Ending::kCancelled);
  EXPECT_EQ(next.value().Wait(), Ending::kCancelled);
}

// vllm#42490: two requests run and share a prefix; a third hits it, and gets two appends.
//
// Steps are counted from the first request's. Each append is tried at every step from the one in
// which the third is submitted until after the segment before it must have ended.
constexpr int kSecondStarts = 1;
constexpr int kThirdStarts = 3;
constexpr int kSegmentTokens = 8;
constexpr int kCompanionTokens = 64;
constexpr int kSharedTokens = 32;

void ForEachMoment(const std::function<void(int, int)>& run) {
  for (int first = 0; first <= kSegmentTokens + 1; ++first) {
    for (int second = first; second <= 2 * kSegmentTokens + 2; ++second) {
      SCOPED_TRACE(fmt::format("appends after {} and {} steps", first, second));
      run(kThirdStarts + first, kThirdStarts + second);
    }
  }
}

// Three tokens, so that random weights meet n-grams and go on from them in different ways.
TokenIds Prompt(int request) {
  TokenIds prompt(kSharedTokens + 5);
  for (int i = 0; i < Count(prompt); ++i) prompt[i] = 10 + (i * i / 3) % 3;
  prompt[kSharedTokens] = 20 + request;
  return prompt;
}
const std::array<TokenIds, 2> kChunks{{{30, 10, 11}, {31, 12, 12, 10, 11, 12, 10, 10, 11}}};

// With full drafts the third request's own must be accepted and rejected. An adaptive length
// follows the clock, and may find none worth a row in so few tokens, so there the other two count
// as well.
int FirstToTally(bool adaptive) { return adaptive ? 0 : 2; }

struct Tally {
  int accepted = 0;
  int rejected = 0;
  int as_reported = 0;  // Cases in which each append came while the segment before it ran.

  void Check() const {
    EXPECT_GT(accepted, 0);
    EXPECT_GT(rejected, 0);
    EXPECT_GT(as_reported, 0);
  }
};

Llm Gptq(const std::string& speculative_config) {
  SetLogLevel(LogLevel::kError);
  return Llm(Fixture("formats/gptq8"), {.tokenizer = Fixture("models/qwen3"),
                                        .speculative_config = speculative_config,
                                        .threads = 1});
}

GenerateOptions Sampled(int tokens, int salt) {
  return {.max_tokens = tokens,
          .temperature = 1,
          .seed = 7,
          .logprobs = true,
          .extra_fields =
              fmt::format(R"({{"allowed_token_ids": [10, 11, 12], "cache_salt": "{}"}})", salt)};
}

void SweepLibrary(bool adaptive) {
  const Llm plain = Gptq(R"({"num_speculative_tokens": 0})");
  int salt = 0;  // No case finds another's prefix.
  const auto alone = [&](const TokenIds& prompt, int tokens) {
    return Complete(plain, prompt, Sampled(tokens, ++salt));
  };
  const std::array companions{alone(Prompt(0), kCompanionTokens),
                              alone(Prompt(1), kCompanionTokens)};
  TokenIds context = Prompt(2);
  std::vector expected{alone(context, kSegmentTokens)};
  for (const TokenIds& chunk : kChunks) {
    context = Join(Kept(context, expected.back().tokens), chunk);
    expected.push_back(alone(context, kSegmentTokens));
  }

  // Segments this short would hardly meet an n-gram of the default length.
  const Llm llm = Gptq(fmt::format(
      R"({{"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_max": 2, "adaptive": {}}})",
      adaptive));
  Tally tally;
  ForEachMoment([&](int first_append, int second_append) {
    ++salt;
    std::array<Segments, 3> heard;
    std::optional<Stream> second;
    std::optional<Stream> third;
    int step = 0;
    int in_flight = 0;
    const auto append = [&](int chunk) {
      in_flight += Count(heard[2]) == chunk + 1 && !heard[2].back().ending ? 1 : 0;
      EXPECT_EQ(third->Append(kChunks.at(chunk)), InputStatus::kQueued);
    };
    const auto direct = [&](const Stream& /*stream*/, const Output& output) {
      heard[0].Add(output);
      if (++step == kSecondStarts) {
        second = llm.Submit(Prompt(1), Sampled(kCompanionTokens, salt), heard[1].Collector());
      }
      if (step == kThirdStarts) {
        third = llm.Open(Prompt(2), Sampled(kSegmentTokens, salt), heard[2].Collector());
      }
      if (step == first_append) append(0);
      if (step != second_append) return;
      append(1);
      EXPECT_FALSE(heard[1].at(0).ending);
      third->EndInput();
    };
    llm.Submit(Prompt(0), Sampled(kCompanionTokens, salt), direct).Wait();
    ASSERT_GE(step, second_append);
    second->Wait();
    ASSERT_EQ(third->Wait(), Ending::kStop);

    for (int i = 0; i < 2; ++i) EXPECT_EQ(Bits(heard.at(i).at(0)), Bits(companions.at(i)));
    ASSERT_EQ(heard[2].size(), 3);
    EXPECT_EQ(heard[2][0].cached_tokens, kSharedTokens);
    for (int i = 0; i < 3; ++i) EXPECT_EQ(Bits(heard[2][i]), Bits(expected[i]));
    for (const Segments& request : std::span(heard).subspan(FirstToTally(adaptive))) {
      for (const Output& reply : request) {
        tally.accepted += reply.accepted_draft_tokens;
        tally.rejected += reply.rejected_draft_tokens;
      }
    }
    tally.as_reported += in_flight == 2 ? 1 : 0;
  });
  tally.Check();
  EXPECT_EQ(Bits(Complete(llm, context, Sampled(kSegmentTokens, 0))), Bits(expected.back()));
}

TEST(Vllm42490, ThroughTheLibraryAsLaunched) { SweepLibrary(/*adaptive=*/true); }

TEST(Vllm42490, ThroughTheLibraryWithFullDrafts) { SweepLibrary(/*adaptive=*/false); }

// What the library cannot show: the model's input, and a moment inside a step.
class WatchedRunner final : public Runner {
 public:
  explicit WatchedRunner(Runner& real) : real_(&real) {}

  const ExecutorInfo& info() const override { return real_->info(); }
  BatchResult Run(const Batch& batch) override {
    std::async(std::launch::async, [&] { meanwhile(batch); }).get();
    return real_->Run(batch);
  }

  std::function<void(const Batch&)> meanwhile;  // On another thread.

 private:
  Runner* real_;
};

Request RequestFor(const TokenIds& prompt, int tokens) {
  Request request{
      .sampling = {.seed = 7, .allowed_token_ids = {TokenId{10}, TokenId{11}, TokenId{12}}},
      .stopping = {.max_tokens = tokens},
      .logprobs = 2};
  for (const int id : prompt) request.prompt.tokens.push_back(TokenId{id});
  return request;
}

void SweepInFlight(bool adaptive) {
  SetLogLevel(LogLevel::kError);
  const ServedModel model =
      LoadModel({.model = Fixture("formats/gptq8"),
                 .tokenizer = Fixture("models/qwen3"),
                 .executor = {.threads = 1, .blocks = 128, .poison_stale_slots = true}});
  const auto runner = LoadRunner(Fixture("formats/gptq8"),
                                 {.threads = 1, .blocks = 128, .poison_stale_slots = true});
  const auto alone = [&](const Request& request) {
    Engine plain(*model.executor, model.vocabulary(),
                 {.speculation = {.num_speculative_tokens = 0}, .enable_prefix_caching = false});
    return Serve(plain, std::vector{request}, 1).front();
  };
  const std::array companions{RequestFor(Prompt(0), kCompanionTokens),
                              RequestFor(Prompt(1), kCompanionTokens)};
  Request fresh = RequestFor(Prompt(2), kSegmentTokens);
  std::vector expected{alone(companions[0]), alone(companions[1]), alone(fresh)};
  for (const TokenIds& chunk : kChunks) {
    fresh.prompt.tokens =
        Join(Kept(fresh.prompt.tokens, expected.back().tokens), RequestFor(chunk, 1).prompt.tokens);
    expected.push_back(alone(fresh));
  }

  Tally tally;
  ForEachMoment([&](int first_append, int second_append) {
    std::array<Transcript, 5> heard;  // The two others, and the three segments.
    int segment = 0;
    std::promise<CloseReason> closed;
    std::array<std::promise<void>, 2> ended;
    EngineReport last;
    WatchedRunner watched(*runner);
    LocalExecutor executor(watched);
    Engine engine(executor, model.vocabulary(),
                  {.speculation = {.num_speculative_tokens = 4, .adaptive = adaptive}},
                  [&](const EngineReport& report) { last = report; });
    const auto submit = [&](int i) {
      engine.Submit(companions.at(i), [&, i](const Update& update) {
        heard.at(i).Add(update);
        if (update.finish) ended.at(i).set_value();
      });
    };
    const auto hear_third = [&](const Update& update) {
      heard.at(2 + segment).Add(update);
      segment += update.finish ? 1 : 0;
    };
    int step = 0;
    int in_flight = 0;
    RequestId third{};
    watched.meanwhile = [&](const Batch& batch) {
      for (const BatchEntry& entry : batch.entries) {
        for (const TokenId token : entry.tokens) {
          EXPECT_TRUE(ToIndex(token) >= 10 && ToIndex(token) <= 31) << "no prompt or reply has it";
        }
      }
      const auto append = [&](int chunk) {
        in_flight += segment == chunk && batch.entries.size() == 3 ? 1 : 0;
        EXPECT_EQ(engine.Append(third, RequestFor(kChunks.at(chunk), kSegmentTokens)),
                  AppendResult::kQueued);
      };
      if (++step == kSecondStarts) submit(1);
      if (step == kThirdStarts) {
        third = engine.Open(RequestFor(Prompt(2), kSegmentTokens), hear_third,
                            [&](CloseReason closure) { closed.set_value(closure); });
      }
      if (step == kThirdStarts + 1) {
        EXPECT_TRUE(batch.entries.size() == 3 && batch.entries[2].start == kSharedTokens);
      }
      if (step == first_append) append(0);
      if (step == second_append) append(1);
      if (step == second_append) engine.EndInput(third);
    };
    submit(0);
    for (auto& each : ended) each.get_future().wait();
    ASSERT_EQ(closed.get_future().get(), CloseReason::kComplete);
    EXPECT_EQ(last.cache_usage + last.running + last.waiting + last.parked, 0);

    for (int i = 0; i < Count(heard); ++i)
      EXPECT_EQ(Difference(heard.at(i), expected[i]), std::nullopt);
    const Usage usage = TotalUsage(std::span(heard).subspan(FirstToTally(adaptive)));
    tally.accepted += usage.accepted_draft_tokens;
    tally.rejected += usage.rejected_draft_tokens;
    tally.as_reported += in_flight == 2 ? 1 : 0;
  });
  tally.Check();
}

TEST(Vllm42490, WhileAStepIsInFlightAsLaunched) { SweepInFlight(/*adaptive=*/true); }
TEST(Vllm42490, WhileAStepIsInFlightWithFullDrafts) { SweepInFlight(/*adaptive=*/false); }

}  // namespace
}  // namespace lockstep::test
