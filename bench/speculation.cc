#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "benchmarks.h"
#include "engine/engine.h"
#include "harness/transcript.h"
#include "statistics.h"
#include "text/chat_template.h"

namespace lockstep::bench {
namespace {

// The file is a list of {"instruction", "text"}.
std::vector<Request> ReadRequests(const std::filesystem::path& path, const ServedModel& model) {
  const auto source = model.tokenizer_config.chat_templates.find("default");
  if (source == model.tokenizer_config.chat_templates.end()) {
    throw Error("The model has no chat template. Name a chat model.");
  }
  const ChatTemplate chat(source->second);
  std::vector<Request> requests;
  for (const Json& task : ReadJsonFile(path)) {
    const auto text = task.at("text").get<std::string>();
    const std::string content =
        fmt::format("{}\n\n\"{}\"", task.at("instruction").get<std::string>(), text);
    Json variables = model.tokenizer_config.special_tokens;
    variables["messages"] = {{{"role", "user"}, {"content", content}}};
    variables["add_generation_prompt"] = true;
    variables["enable_thinking"] = false;
    // The limit leaves room for the edit, and none for a loop, which would be easy to draft.
    const int length = Count(model.tokenizer->Encode(text, false));
    requests.push_back({.prompt = model.tokenizer->Encode(chat.Render(variables), false),
                        .sampling = {.temperature = 0},
                        .stopping = {.max_tokens = length + length / 4}});
  }
  return requests;
}

// Whether the reply holds the quoted text unchanged, which is no edit.
bool IsVerbatim(const test::Transcript& reply, const Json& task) {
  return reply.text.find(task.at("text").get<std::string>()) != std::string::npos;
}

}  // namespace

void BenchmarkSpeculation(const ModelOptions& options, const std::filesystem::path& prompts,
                          int rounds) {
  const ServedModel model = LoadModel(options);
  const std::vector<Request> requests = ReadRequests(prompts, model);
  const Json tasks = ReadJsonFile(prompts);
  // Every run pays for its prompt.
  Engine engine(*model.executor, model.tokenizer->vocabulary(),
                {.enable_prefix_caching = false, .eos_tokens = model.eos_tokens});

  std::vector<Series> speedups(requests.size());
  std::vector<test::Transcript> replies(requests.size());
  Series plain_rate;
  Series overall;
  for (int round = 0; round < rounds; ++round) {
    double plain_total = 0;
    double drafting_total = 0;
    for (int i = 0; i < Count(requests); ++i) {
      Request request = requests[i];
      const double drafting =
          SecondsFor([&] { replies[i] = test::Serve(engine, {&request, 1}, 1)[0]; });
      request.num_speculative_tokens = 0;
      test::Transcript expected;
      const double plain = SecondsFor([&] { expected = test::Serve(engine, {&request, 1}, 1)[0]; });
      if (const auto difference = test::Difference(replies[i], expected)) {
        throw Error("Speculation changed reply {}: {}.", i + 1, *difference);
      }
      speedups[i].Add(plain / drafting);
      plain_total += plain;
      drafting_total += drafting;
    }
    plain_rate.Add(test::TotalUsage(replies).completion_tokens / plain_total);
    overall.Add(plain_total / drafting_total);
  }

  fmt::print("\n{} on {}, whole requests, {} rounds\n", prompts.string(), options.model, rounds);
  fmt::print("  prompt  tokens  accepted  rejected  verbatim  speed-up\n");
  for (int i = 0; i < Count(requests); ++i) {
    const Usage& usage = replies[i].usage;
    fmt::print("  {:6}  {:6}  {:8}  {:8}  {:>8}  {}\n", i + 1, usage.completion_tokens,
               usage.accepted_draft_tokens, usage.rejected_draft_tokens,
               IsVerbatim(replies[i], tasks[i]) ? "yes" : "no", speedups[i].Summary(2));
    LogDebug("{}", replies[i].text);
  }
  fmt::print("  without speculation, tokens/s     {}\n", plain_rate.Summary(1));
  fmt::print("  speed-up with it, over all        {}\n", overall.Summary(2));
}

}  // namespace lockstep::bench
