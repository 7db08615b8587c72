#include "library/options.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "protocol/openai/completions.h"
#include "protocol/openai/streaming_input.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

Json ParseObject(const char* name, const std::string& text) {
  Json object;
  try {
    object = ParseJson(text);
  } catch (const Error& error) {
    throw Error("{} is not JSON: {}.", name, error.what());
  }
  if (!object.is_object()) throw Error("{} must be a JSON object.", name);
  return object;
}

std::optional<DType> ReadDType(const std::string& name) {
  if (name.empty() || name == "auto") return std::nullopt;
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16, DType::kFloat32}) {
    if (name == NameOf(dtype)) return dtype;
  }
  throw Error("dtype is \"{}\". Choose from bfloat16, float16 and float32.", name);
}

Quantization ReadQuantization(const std::string& name) {
  if (name.empty()) return Quantization::kNone;
  if (name == "int8") return Quantization::kInt8;
  if (name == "int4") return Quantization::kInt4;
  if (name == "fp8") return Quantization::kFp8;
  throw Error(
      "quantization is \"{}\". Choose from int8, int4 and fp8; a quantised checkpoint needs none.",
      name);
}

DeviceChoice ReadDevice(const std::string& name) {
  if (name.empty() || name == "auto") return DeviceChoice::kAuto;
  if (name == "cpu") return DeviceChoice::kCpu;
  if (name == "cuda") return DeviceChoice::kCuda;
  throw Error("device is \"{}\". Choose from auto, cpu and cuda.", name);
}

std::optional<Arithmetic> ReadNumerics(const std::string& name) {
  if (name.empty() || name == "native") return std::nullopt;
  if (name == "portable") return Arithmetic::kPortable;
  throw Error("numerics is \"{}\". Choose from native and portable.", name);
}

PreparedCompletion ReadOptions(const GenerateOptions& options, std::optional<std::int64_t> seed,
                               const ApiContext& context) {
  const Json body =
      ParseObject("extra_fields", options.extra_fields.empty() ? "{}" : options.extra_fields);
  for (const char* name : {"prompt", "n", "echo", "logprobs", "prompt_logprobs", "stream",
                           "resumable", "truncate_prompt_tokens"}) {
    if (body.contains(name)) throw Error("extra_fields cannot hold `{}`. Leave it out.", name);
  }
  CompletionRequest request = ReadCompletionRequest(Field(body), "library", context);
  SamplingFields& sampling = request.sampling;
  if (!body.contains("seed")) sampling.seed = seed;
  if (options.seed) sampling.seed = options.seed;
  if (options.max_tokens) sampling.max_tokens = options.max_tokens;
  if (options.temperature) sampling.temperature = options.temperature;
  if (options.top_p) sampling.top_p = options.top_p;
  if (!options.stop.empty()) sampling.stop = options.stop;
  if (options.logprobs) sampling.logprobs = 0;
  if (options.priority != 0) sampling.priority = options.priority;

  PreparedCompletion fields = PrepareCompletion(std::move(request), context);
  fields.spec.fallback_max_tokens.reset();
  if (fields.start_grammar) fields.spec.options.grammar = fields.start_grammar();
  return fields;
}

}  // namespace

ServiceOptions ToServiceOptions(const std::string& model, const LlmOptions& options) {
  ServiceOptions service{.model = model};
  service.api.model_names = {model};
  if (!options.tokenizer.empty()) service.tokenizer = options.tokenizer;

  ExecutorOptions& executor = service.executor;
  executor.dtype = ReadDType(options.dtype);
  executor.quantization = ReadQuantization(options.quantization);
  executor.device = ReadDevice(options.device);
  executor.arithmetic = ReadNumerics(options.numerics);
  executor.threads = options.threads;
  executor.max_model_len = options.max_model_len;
  executor.kv_cache_bytes = options.kv_cache_memory_bytes;

  service.scheduling_policy = SchedulingPolicy::kPriority;  // Without priorities, it acts as fcfs.
  if (!options.speculative_config.empty()) {
    service.speculation =
        ParseSpeculativeConfig(ParseObject("speculative_config", options.speculative_config));
  }
  if (options.streaming_input_timeout) service.input_timeout = *options.streaming_input_timeout;
  if (service.input_timeout <= Seconds(0) || service.input_timeout > Seconds(1e6)) {
    throw Error("streaming_input_timeout is {} s, but it must be above 0 and at most 1000000.",
                service.input_timeout.count());
  }
  return service;
}

std::vector<TokenId> ToTokens(std::span<const std::int32_t> ids) {
  std::vector<TokenId> tokens(ids.size());
  std::ranges::transform(ids, tokens.begin(), [](std::int32_t id) { return TokenId{id}; });
  return tokens;
}

TokenIds ToIds(std::span<const TokenId> tokens) {
  TokenIds ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(), [](TokenId token) { return ToIndex(token); });
  return ids;
}

Request ToRequest(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                  const ApiContext& context) {
  GenerationSpec spec = ReadOptions(options, std::nullopt, context).spec;
  spec.prompts = {ToTokens(prompt)};
  return MakeChoices(spec, context).front();
}

Request ToChunk(std::span<const std::int32_t> chunk, const GenerateOptions& options,
                std::int64_t seed, const ApiContext& context) {
  return MakeChunk(ReadOptions(options, seed, context).spec, ToTokens(chunk), context);
}

PromptText RenderChat(std::span<const ChatTurn> turns, const ApiContext& context) {
  Conversation conversation;
  std::vector<Message>& messages = conversation.messages;
  for (const ChatTurn& turn : turns) {
    if (!IsUtf8(turn.role) || !IsUtf8(turn.content)) {
      throw Error("Turn {} is not valid UTF-8. Convert it to UTF-8.", messages.size());
    }
    messages.push_back({.role = turn.role, .content = TextContent(turn.content)});
  }
  return context.chat.Render(std::move(conversation)).content;
}

}  // namespace lockstep
