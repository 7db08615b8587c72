#include "cli/serve_flags.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/system.h"
#include "cli/arguments.h"
#include "cli/flag_values.h"
#include "cli/foreign_flags.h"

namespace lockstep {
namespace {

constexpr const char* kDefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct";

using Text = const std::string&;

std::int64_t ReadSize(Text text, std::int64_t most) {
  const auto size = ParseSize(text);
  if (size > 0 && size <= most) return *size;
  throw Error("\"{}\" is not a size from 1 to {}, such as 4096, 32k (32000) or 32K (32768).", text,
              most);
}

int ReadTokenCount(Text text) { return static_cast<int>(ReadSize(text, 1 << 30)); }

template <typename Value>
Value ReadChoice(Text text, std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  throw Error("\"{}\" is not supported. Choose from {}.", text, names);
}

std::shared_ptr<const Json> ReadObject(Text text) {
  auto object = std::make_shared<const Json>(ParseJson(text));
  if (!object->is_object()) throw Error("the value must be a JSON object.");
  return object;
}

// An empty key is most likely an unset variable, and must not leave the server open.
std::vector<std::string> ReadNames(const std::vector<std::string>& values) {
  if (values.empty() || std::ranges::count(values, "") > 0) throw Error("a value is empty.");
  return values;
}

// Text with none of Jinja's marks was meant as a path.
std::shared_ptr<const ChatTemplate> ReadChatTemplate(Text text) {
  std::error_code not_a_path;
  const bool is_source =
      text.find_first_of("{\n") != std::string::npos && !std::filesystem::exists(text, not_a_path);
  const std::string source = is_source ? text : ReadTextFile(text);
  if (source.find_first_not_of(" \t\r\n") == std::string::npos)
    throw Error("the template is empty.");
  return std::make_shared<const ChatTemplate>(source);
}

void ReadGenerationConfig(Text text, GenerationConfigOptions& options) {
  options.read_file = text != "vllm";
  if (text == "auto" || text == "vllm") return;
  std::error_code unreadable;
  if (!std::filesystem::exists(std::filesystem::path(text) / "generation_config.json",
                               unreadable)) {
    throw Error("\"{}\" is not auto, vllm, or a folder with a generation_config.json.", text);
  }
  options.folder = text;
}

void ReadQuantization(Text text, ModelOptions& model) {
  constexpr auto kStoredFormats = std::to_array<std::string_view>(
      {"awq", "awq_marlin", "compressed-tensors", "fp8", "gptq", "gptq_marlin", "modelopt",
       "modelopt_fp4", "moe_wna16", "mxfp4"});
  if (std::ranges::count(kStoredFormats, text) > 0) model.stored_format = text;
  if (model.stored_format && text != "fp8") return;
  model.executor.quantization = ReadChoice<Quantization>(
      text,
      {{"int8", Quantization::kInt8}, {"int4", Quantization::kInt4}, {"fp8", Quantization::kFp8}});
}

Seconds ReadStatsInterval() {
  const std::string text = GetEnv("VLLM_LOG_STATS_INTERVAL").value_or("10");
  const auto seconds = ParseNumber<double>(text);
  if (seconds >= 0.01 && seconds <= 1e6) return Seconds(*seconds);
  throw ConfigError("VLLM_LOG_STATS_INTERVAL is \"{}\"; give seconds from 0.01 to 1000000.", text);
}

void AddModelFlags(FlagSet& flags, ModelOptions& model) {
  flags.Group("Model");
  flags.Value("--model", "MODEL", "The same as the positional argument",
              [&](Text text) { model.model = text; });
  flags.Value("MODEL", "", fmt::format("A folder or a hub id (default: {})", kDefaultModel),
              [&](Text text) { model.model = text; });
  flags.Value("--tokenizer", "MODEL", "Where the tokenizer is, if not with the model",
              [&](Text text) { model.tokenizer = text; });
  flags.Value("--revision", "NAME", "A branch, tag or commit of the hub model (default: main)",
              [&](Text text) { model.hub.revision = text; });
  flags.Value("--download-dir", "FOLDER", "The hub cache (default: Hugging Face's)",
              [&](Text text) { model.hub.cache = text; });
  flags.Value("--hf-token", "TOKEN", "For gated models (default: $HF_TOKEN)",
              [&](Text text) { model.hub.token = text; });
  flags.Value(
      "--load-format", "NAME", "auto, safetensors, or dummy for random weights", [&](Text text) {
        model.executor.dummy_weights =
            ReadChoice<bool>(text, {{"auto", false}, {"safetensors", false}, {"dummy", true}});
      });
}

void AddNumericFlags(FlagSet& flags, ModelOptions& model) {
  ExecutorOptions& executor = model.executor;
  flags.Group("Numeric settings, which can change a reply");
  flags.Value("--dtype", "NAME", "auto, bfloat16, float16 or float32", [&](Text text) {
    executor.dtype = ReadChoice<std::optional<DType>>(text, {{"auto", std::nullopt},
                                                             {"bfloat16", DType::kBFloat16},
                                                             {"float16", DType::kFloat16},
                                                             {"half", DType::kFloat16},
                                                             {"float32", DType::kFloat32},
                                                             {"float", DType::kFloat32}});
  });
  flags.Value("--quantization", "NAME", "int8, int4 or fp8: quantise while loading (also -q)",
              [&](Text text) { ReadQuantization(text, model); });
  flags.Value("--kv-cache-dtype", "NAME", "auto, bfloat16, float16, fp8 (fp8_e4m3) or fp8_e5m2",
              [&](Text text) {
                executor.kv_cache_dtype =
                    ReadChoice<std::optional<DType>>(text, {{"auto", std::nullopt},
                                                            {"bfloat16", DType::kBFloat16},
                                                            {"float16", DType::kFloat16},
                                                            {"fp8", DType::kFloat8E4M3},
                                                            {"fp8_e4m3", DType::kFloat8E4M3},
                                                            {"fp8_e5m2", DType::kFloat8E5M2}});
              });
  flags.Value("--hf-overrides", "JSON", "Values that replace those of config.json",
              [&](Text text) { executor.hf_overrides = DumpJson(*ReadObject(text)); });
}

void AddMemoryFlags(FlagSet& flags, ExecutorOptions& executor, EngineOptions& engine) {
  flags.Group("Memory");
  flags.Value("--max-model-len", "SIZE", "Tokens of prompt and reply (default: auto)",
              [&](Text text) {
                if (text != "auto" && text != "-1") executor.max_model_len = ReadTokenCount(text);
              });
  flags.Value("--gpu-memory-utilization", "SHARE", "Of the memory, RAM on a CPU (default: 0.9)",
              [&](Text text) {
                const auto share = ParseNumber<double>(text);
                if (!(share > 0.0 && share <= 1.0)) {
                  throw Error("\"{}\" is not a number above 0 and at most 1.", text);
                }
                executor.memory_utilization = *share;
              });
  flags.Value("--kv-cache-memory-bytes", "SIZE", "The KV cache in bytes; overrides the share",
              [&](Text text) { executor.kv_cache_bytes = ReadSize(text, std::int64_t{1} << 50); });
  flags.Value("--num-gpu-blocks-override", "N", "The KV cache in blocks; overrides both",
              [&](Text text) { executor.blocks = ReadInt(text, 1); });
  flags.Value("--block-size", "N", "Tokens in a block (default: 16)",
              [&](Text text) { executor.block_size = ReadInt(text, 1, 1 << 16); });
  flags.Toggle("--enable-prefix-caching", "Share the KV of common prefixes (default: on)",
               [&](bool on) { engine.enable_prefix_caching = on; });
}

void AddSchedulingFlags(FlagSet& flags, ExecutorOptions& executor, EngineOptions& engine) {
  flags.Group("Speed");
  flags.Value("--speculative-config", "JSON",
              R"('{"num_speculative_tokens": 0}' turns speculation off (also -sc))",
              [&](Text text) { engine.speculation = ParseSpeculativeConfig(*ReadObject(text)); });
  flags.Value("--threads", "N", "Compute threads (default: the usable cores)",
              [&](Text text) { executor.threads = ReadInt(text, 1, 4096); });
  flags.Value("--max-num-seqs", "N", "Requests in one step (default: 256)",
              [&](Text text) { engine.scheduler.max_num_seqs = ReadInt(text, 1); });
  flags.Value("--max-num-batched-tokens", "SIZE", "Tokens in one step (default: 2048)",
              [&](Text text) {
                executor.max_batch_tokens = ReadTokenCount(text);
                engine.scheduler.max_num_batched_tokens = executor.max_batch_tokens;
              });
  flags.Value("--long-prefill-token-threshold", "N",
              "Tokens of one prompt in one step (default: 0, no limit)",
              [&](Text text) { engine.scheduler.long_prefill_token_threshold = ReadInt(text, 0); });
  for (const char* name : {"--enable-chunked-prefill", "--async-scheduling"}) {
    flags.Toggle(name, "Always on", [name](bool on) {
      if (!on) LogWarning("{} stays on. It does not change any reply.", name);
    });
  }
}

void AddReplyFlags(FlagSet& flags, ServeOptions& options) {
  flags.Group("Requests and replies");
  flags.Values("--served-model-name", "NAME", "What requests call the model (default: MODEL)",
               [&](const auto& names) { options.api.model_names = ReadNames(names); });
  flags.Value("--generation-config", "FOLDER", "Sampling defaults: auto (the model's), vllm (none)",
              [&](Text text) { ReadGenerationConfig(text, options.generation); });
  flags.Value("--override-generation-config", "JSON", "Values that replace those", [&](Text text) {
    options.generation.overrides = ReadObject(text);
    // A bad value should stop the start before the model is loaded.
    GenerationDefaults().Merge(*options.generation.overrides, "--override-generation-config");
  });
  flags.Value("--chat-template", "FILE", "A Jinja file, or the template itself",
              [&](Text text) { options.chat.chat_template = ReadChatTemplate(text); });
  flags.Value("--default-chat-template-kwargs", "JSON", "Variables for the template",
              [&](Text text) { options.chat.default_kwargs = ReadObject(text); });
  flags.Value("--max-logprobs", "N", "Alternatives for a token (default: 20; -1 allows all)",
              [&](Text text) { options.api.max_logprobs = ReadInt(text, -1); });
  flags.Value("--logprobs-mode", "NAME",
              "raw_logprobs (default), raw_logits, processed_logprobs or processed_logits",
              [&](Text text) {
                options.engine.logprobs_mode = ReadChoice<LogprobsMode>(
                    text, {{"raw_logprobs", LogprobsMode::kRawLogprobs},
                           {"raw_logits", LogprobsMode::kRawLogits},
                           {"processed_logprobs", LogprobsMode::kProcessedLogprobs},
                           {"processed_logits", LogprobsMode::kProcessedLogits}});
              });
  flags.Toggle("--enable-prompt-tokens-details", "Report cached tokens in usage",
               [&](bool on) { options.api.enable_prompt_tokens_details = on; });
  flags.Toggle("--return-tokens-as-token-ids", "Write token_id:N in log-probabilities",
               [&](bool on) { options.api.return_tokens_as_token_ids = on; });
}

ReasoningFormat ReadReasoningParser(Text text) {
  if (text.empty()) return ReasoningFormat::kNone;
  return ReadChoice<ReasoningFormat>(text, {{"qwen3", ReasoningFormat::kQwen3},
                                            {"deepseek_r1", ReasoningFormat::kDeepSeekR1},
                                            {"openai_gptoss", ReasoningFormat::kHarmony}});
}

void ReadStructuredOutputsConfig(Text text, DialectOptions& dialect) {
  const auto config = ReadObject(text);
  for (const auto& [key, value] : Field(*config).Members(Count(*config))) {
    if (key == "enable_in_reasoning") {
      dialect.enable_in_reasoning = *value.Bool();
    } else if (key == "disable_any_whitespace") {
      dialect.disable_any_whitespace = *value.Bool();
    } else if (key == "reasoning_parser") {
      dialect.reasoning_parser = ReadReasoningParser(std::string(*value.String()));
    } else if (key != "backend" && key != "disable_fallback") {
      value.Refuse(
          "is not enable_in_reasoning, disable_any_whitespace, reasoning_parser or backend.");
    }
  }
}

void AddToolFlags(FlagSet& flags, DialectOptions& dialect, ChatOptions& chat) {
  flags.Group("Tools, reasoning and structured output");
  flags.Value("--tool-call-parser", "NAME", "hermes, qwen3_coder, qwen3_xml, llama3_json or openai",
              [&](Text text) {
                dialect.tool_call_parser =
                    ReadChoice<CallFormat>(text, {{"hermes", CallFormat::kHermes},
                                                  {"qwen3_coder", CallFormat::kQwenXml},
                                                  {"qwen3_xml", CallFormat::kQwenXml},
                                                  {"llama3_json", CallFormat::kLlama},
                                                  {"llama4_json", CallFormat::kLlama},
                                                  {"openai", CallFormat::kHarmony}});
              });
  flags.Toggle("--enable-auto-tool-choice", "Let the model decide whether to call a tool",
               [&](bool on) { dialect.enable_auto_tool_choice = on; });
  flags.Toggle("--exclude-tools-when-tool-choice-none", "Keep unusable tools out of the prompt",
               [&](bool on) { chat.exclude_tools_when_tool_choice_none = on; });
  flags.Value("--structured-outputs-config", "JSON", "enable_in_reasoning, disable_any_whitespace",
              [&](Text text) { ReadStructuredOutputsConfig(text, dialect); });
  flags.Value("--reasoning-parser", "NAME", "qwen3, deepseek_r1 or openai_gptoss",
              [&](Text text) { dialect.reasoning_parser = ReadReasoningParser(text); });
  flags.Value("--guided-decoding-backend", "NAME", "No effect: there is one", [](Text) {});
}

void AddServerFlags(FlagSet& flags, ServeOptions& options) {
  flags.Group("Server");
  flags.Value("--host", "HOST", "The address to listen on (default: 0.0.0.0)",
              [&](Text text) { options.http.host = ReadNames({text}).front(); });
  flags.Value("--port", "N", "The port (default: 8000; 0 picks a free one)",
              [&](Text text) { options.http.port = ReadInt(text, 0, 65535); });
  flags.Values("--api-key", "KEY", "Bearer tokens for /v1 (default: $VLLM_API_KEY)",
               [&](const auto& keys) { options.router.api_keys = ReadNames(keys); });
  flags.Value("--max-connections", "N", "Beyond these, a client gets a 503 (default: 16384)",
              [&](Text text) { options.http.max_connections = ReadInt(text, 1); });
  flags.Value("--max-num-queued-reqs", "N", "Likewise, of unfinished requests (default: 16384)",
              [&](Text text) { options.backlog.max_requests = ReadInt(text, 1); });
  flags.Value("--shutdown-timeout", "SECONDS", "For replies to finish after SIGTERM (default: 0)",
              [&](Text text) { options.http.shutdown_timeout = ReadSeconds(text, 0); });
  flags.Value("--stall-timeout", "SECONDS", "A longer step fails /health (default: 600)",
              [&](Text text) { options.backlog.stall_timeout = ReadSeconds(text, 0.001); });
  flags.Switch("--disable-log-stats", "Do not log throughput and acceptance",
               [&] { options.stats_interval.reset(); });
  flags.Toggle("--disable-uvicorn-access-log", "Do not log each request",
               [&](bool on) { options.router.access_log = !on; });
}

}  // namespace

std::optional<ServeOptions> ParseServeFlags(FlagSet& flags,
                                            const std::vector<std::string>& arguments) {
  ServeOptions options{.model = {.model = kDefaultModel},
                       .router = {.version = LOCKSTEP_VERSION},
                       .stats_interval = ReadStatsInterval()};
  if (const auto key = GetEnv("VLLM_API_KEY")) options.router.api_keys = {*key};

  AddModelFlags(flags, options.model);
  AddNumericFlags(flags, options.model);
  AddMemoryFlags(flags, options.model.executor, options.engine);
  AddSchedulingFlags(flags, options.model.executor, options.engine);
  AddReplyFlags(flags, options);
  AddToolFlags(flags, options.api.dialect, options.chat);
  AddServerFlags(flags, options);
  AddForeignFlags(flags);
  if (!flags.Parse(arguments)) return std::nullopt;

  const DialectOptions& dialect = options.api.dialect;
  if (dialect.enable_auto_tool_choice && dialect.tool_call_parser == CallFormat::kNone) {
    throw ConfigError("--enable-auto-tool-choice needs --tool-call-parser.");
  }
  if (options.api.model_names.empty()) options.api.model_names = {options.model.model};
  return options;
}

}  // namespace lockstep
