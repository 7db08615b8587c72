#include <algorithm>
#include <filesystem>
#include <limits>

#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"
#include "protocol/chat/chat_fields.h"

namespace lockstep {
namespace {

// Text with none of Jinja's marks was meant as a path.
void ReadChatTemplate(Text text, ChatOptions& chat) {
  std::error_code not_a_path;
  const bool is_source =
      text.find_first_of("{\n") != std::string::npos && !std::filesystem::exists(text, not_a_path);
  const std::string source = is_source ? text : ReadTextFile(text);
  if (source.find_first_not_of(" \t\r\n") == std::string::npos)
    throw Error("the template is empty.");
  const std::string_view tail = std::string_view(source).substr(source.find_last_not_of(" \t\r\n"));
  if (!is_source && std::ranges::count(tail, '\n') > 1) {
    LogWarning("{} ends in a blank line. As in vLLM, that can end up in every prompt.", text);
  }
  chat.chat_template = std::make_shared<const ChatTemplate>(source);
  chat.chat_template_source = source;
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

void ReadEffortMap(Text text, ChatOptions& chat) {
  const auto map = ReadObject(text);
  for (const auto& [effort, replacement] : map->items()) {
    if (!replacement.is_string()) throw Error("the value of \"{}\" must be a string.", effort);
    const Json request = {{effort, effort}};
    ReadReasoningEffort(Field(request)[effort]);  // It refuses an effort that no request can name.
    chat.reasoning_effort_map[effort] = replacement.get<std::string>();
  }
}

void AddEffortFlags(FlagSet& flags, ChatOptions& chat) {
  flags.Value("--reasoning-effort-map", "JSON", R"(Renames efforts, as in '{"xhigh": "max"}')",
              [&](Text text) { ReadEffortMap(text, chat); });
  flags.Value("--anthropic-disabled-thinking-effort", "NAME",
              "The effort when Messages turn thinking off (default: auto, none or else low)",
              [&](Text text) {
                RequireOneOf(text, {"auto", "none", "low", "medium", "high", "xhigh", "max"});
                if (text != "auto") chat.disabled_thinking_effort = text;
              });
}

void AddReportFlags(FlagSet& flags, ApiOptions& api) {
  flags.Toggle("--enable-per-request-metrics", "Report timings in each reply's metrics",
               [&](bool on) { api.per_request_metrics = on; });
  flags.Value("--per-request-spec-decode-metrics", "NAME",
              "Likewise, its drafts: none (default), summary or detailed", [&](Text text) {
                api.draft_metrics =
                    ReadChoice<DraftMetrics>(text, {{"none", DraftMetrics::kNone},
                                                    {"summary", DraftMetrics::kSummary},
                                                    {"detailed", DraftMetrics::kDetailed}});
              });
  flags.Value("--fingerprint-mode", "NAME", "full (default) or hash give it; none gives null",
              [&](Text text) {
                api.hide_fingerprint =
                    ReadChoice<bool>(text, {{"full", false}, {"hash", false}, {"none", true}});
              });
}

void AddTokenizeFlags(FlagSet& flags, ApiOptions& api) {
  flags.Toggle("--enable-tokenizer-info-endpoint", "Serve GET /tokenizer_info",
               [&](bool on) { api.tokenizer_info = on; });
  flags.Value("--max-tokenize-tokens", "N",
              "For /tokenize and its like (default: 0, which allows any number)", [&](Text text) {
                const int tokens = ReadInt(text, std::numeric_limits<int>::min());
                if (tokens > 0) api.max_tokenize_tokens = tokens;
              });
  flags.SetVariable("--max-tokenize-tokens", "VLLM_MAX_TOKENIZE_TOKENS");
}

}  // namespace

void AddReplyFlags(FlagSet& flags, ServiceOptions& options) {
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
              [&](Text text) { ReadChatTemplate(text, options.chat); });
  flags.Value("--chat-template-content-format", "NAME",
              "How the template gets content: auto (default), string, or openai for parts",
              [&](Text text) {
                options.chat.content_as_parts = ReadChoice<std::optional<bool>>(
                    text, {{"auto", std::nullopt}, {"string", false}, {"openai", true}});
              });
  flags.Toggle("--trust-request-chat-template", "Let a request bring its own template",
               [&](bool on) { options.chat.trust_request_template = on; });
  flags.Toggle("--allow-special-tokens-in-messages",
               "Let a message spell special tokens, and so forge a turn",
               [&](bool on) { options.chat.allow_special_tokens = on; });
  flags.Toggle("--enable-prompt-token-ids", "Let a chat request bring its prompt as token ids",
               [&](bool on) { options.api.enable_prompt_token_ids = on; });
  flags.Value("--response-role", "NAME", "The role of a chat reply (default: assistant)",
              [&](Text text) { options.chat.response_role = text; });
  flags.Value("--default-chat-template-kwargs", "JSON", "Variables for the template",
              [&](Text text) { options.chat.default_kwargs = ReadObject(text); });
  flags.Value("--max-logprobs", "N", "Alternatives for a token (default: 20; -1 allows all)",
              [&](Text text) { options.api.max_logprobs = ReadInt(text, -1); });
  flags.Value("--logprobs-mode", "NAME",
              "raw_logprobs (default), raw_logits, processed_logprobs or processed_logits",
              [&](Text text) {
                options.logprobs_mode = ReadChoice<LogprobsMode>(
                    text, {{"raw_logprobs", LogprobsMode::kRawLogprobs},
                           {"raw_logits", LogprobsMode::kRawLogits},
                           {"processed_logprobs", LogprobsMode::kProcessedLogprobs},
                           {"processed_logits", LogprobsMode::kProcessedLogits}});
              });
  flags.Toggle("--enable-prompt-tokens-details", "Report cached tokens in usage",
               [&](bool on) { options.api.enable_prompt_tokens_details = on; });
  flags.Toggle("--return-tokens-as-token-ids", "Write token_id:N in log-probabilities",
               [&](bool on) { options.api.return_tokens_as_token_ids = on; });
  flags.Toggle("--enable-force-include-usage", "Put usage in every chunk of a stream",
               [&](bool on) { options.api.force_include_usage = on; });
  flags.Value("--stream-interval", "N", "Tokens that a streamed event waits for (default: 1)",
              [&](Text text) { options.api.stream_interval = ReadInt(text, 1); });
  flags.Toggle("--enable-request-id-headers", "Always on: responses carry x-request-id",
               [](bool) {});
  AddEffortFlags(flags, options.chat);
  AddReportFlags(flags, options.api);
  AddTokenizeFlags(flags, options.api);
}

}  // namespace lockstep
