#include "cli/bench/workload.h"

#include <algorithm>
#include <array>
#include <limits>
#include <variant>

#include "base/error.h"
#include "base/json.h"
#include "cli/bench/prose.h"

namespace lockstep::bench {
namespace {

constexpr std::array<std::string_view, 6> kWorkloadNames{"chat",          "editing", "json",
                                                         "shared-prefix", "random",  "file"};
constexpr double kChatTemperature = 0.7;
constexpr std::uint64_t kSharedStream = std::numeric_limits<std::uint32_t>::max();
// Every vocabulary has these, and they lie beyond the tokens for single bytes.
constexpr int kLeastId = 300;
constexpr int kMostId = 499;

constexpr const char* kOrderFormat = R"({"type": "json_schema", "json_schema": {
  "name": "order", "strict": true, "schema": {"type": "object", "additionalProperties": false,
    "properties": {
      "order_number": {"type": "integer"}, "customer_name": {"type": "string"},
      "item_description": {"type": "string"}, "quantity_ordered": {"type": "integer"},
      "unit_price_in_euros": {"type": "integer"}, "delivery_location": {"type": "string"}},
    "required": ["order_number", "customer_name", "item_description", "quantity_ordered",
                 "unit_price_in_euros", "delivery_location"]}}})";

void Say(const char* role, const std::string& text, Json& body) {
  body["messages"].push_back({{"role", role}, {"content", text}});
}

Json BodyAt(const Workload& workload, int index) {
  Prose prose(workload.seed, index);
  Json body = {{"temperature", 0}};
  const auto ask = [&](const std::string& question) {
    Say("user", question, body);
    body["temperature"] = kChatTemperature;
    body["seed"] = prose.Between(0, 1 << 30);
  };
  switch (workload.kind) {
    case WorkloadKind::kChat:
      ask(prose.Question());
      break;
    case WorkloadKind::kEditing:
      Say("user", prose.EditingTask(workload.prompt_tokens.value_or(96)), body);
      break;
    case WorkloadKind::kJson:
      Say("user", "Write this order as JSON. " + prose.Order(), body);
      body["response_format"] = ParseJson(kOrderFormat);
      break;
    case WorkloadKind::kSharedPrefix:
      Say("system",
          "You are the town's assistant. Its chronicle follows.\n\n" +
              Prose(workload.seed, kSharedStream).Passage(workload.prompt_tokens.value_or(1024)),
          body);
      ask(prose.Question());
      break;
    case WorkloadKind::kRandom:
      for (int i = 0; i < workload.prompt_tokens.value_or(128); ++i) {
        body["prompt"].push_back(prose.Between(kLeastId, kMostId));
      }
      body["ignore_eos"] = true;
      break;
    case WorkloadKind::kFile: {
      const auto& content = workload.prompts[index % workload.prompts.size()].content;
      const auto* text = std::get_if<std::string>(&content);
      if (text == nullptr) return *std::get<std::shared_ptr<const Json>>(content);
      Say("user", *text, body);
    }
  }
  return body;
}

}  // namespace

WorkloadKind ParseWorkloadKind(std::string_view name) {
  const auto kind =
      static_cast<WorkloadKind>(std::ranges::find(kWorkloadNames, name) - kWorkloadNames.begin());
  if (kind < WorkloadKind::kFile) return kind;
  throw Error("\"{}\" is not chat, editing, json, shared-prefix or random.", name);
}

std::string_view NameOf(WorkloadKind kind) {
  return kWorkloadNames.at(static_cast<std::size_t>(kind));
}

std::shared_ptr<const Json> ParseExtraBody(std::string_view text) {
  auto fields = std::make_shared<const Json>(ParseJson(text));
  if (!fields->is_object()) throw Error(R"(Give a JSON object, such as {{"temperature": 1}}.)");
  if (fields->contains("stream") && fields->at("stream") != true) {
    throw Error("Tokens can only be timed in a stream. Remove `stream`.");
  }
  return fields;
}

Call Workload::CallAt(int index) const {
  Json body = BodyAt(*this, index);
  const auto has = [&](const char* key) { return body.contains(key) && !body[key].is_null(); };
  body["model"] = model;
  if (!has("max_tokens") && !has("max_completion_tokens")) body["max_tokens"] = max_tokens;
  body["stream"] = true;
  body["stream_options"] = {{"include_usage", true}, {"continuous_usage_stats", true}};
  if (extra_body) body.merge_patch(*extra_body);
  return {has("messages") ? "/chat/completions" : "/completions", DumpJson(body)};
}

}  // namespace lockstep::bench
