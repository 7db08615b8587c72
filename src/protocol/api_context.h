#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "checkpoint/generation_config.h"
#include "engine/request.h"
#include "grammar/grammar_compiler.h"
#include "protocol/chat/chat_prompt.h"
#include "protocol/dialect.h"
#include "text/tokenizer.h"

namespace lockstep {

// What a reply's `metrics` say of its drafts. kDetailed adds the counts of each step.
enum class DraftMetrics { kNone, kSummary, kDetailed };

// The flags that shape requests and replies.
struct ApiOptions {
  std::vector<std::string> model_names;  // At least one. Replies give the first.
  int max_logprobs = 20;                 // -1 allows the whole vocabulary.
  bool enable_prompt_tokens_details = false;
  bool return_tokens_as_token_ids = false;
  bool force_include_usage = false;
  bool per_request_metrics = false;  // Whether replies have timings in their `metrics`.
  DraftMetrics draft_metrics = DraftMetrics::kNone;
  bool hide_fingerprint = false;           // Whether `system_fingerprint` is null.
  std::optional<int> max_tokenize_tokens;  // For requests to tokenise, detokenise or count.
  int max_prompts = 1024;                  // Of a completion, or conversations of a batch.
  bool enable_prompt_token_ids = false;    // Whether a chat request may bring its prompt as ids.
  bool tokenizer_info = false;             // Whether GET /tokenizer_info answers.
  bool store_responses = false;            // Whether /v1/responses honours `store`.
  bool development = false;                // Whether POST /reset_prefix_cache answers.
  int stream_interval = 1;
  // If set, the source of seeds for requests that give none: 64 random bits. Any thread.
  std::function<std::uint64_t()> draw_seed;
  DialectOptions dialect;
};

// What the routes know of the served model and of one client. Immutable, so any thread may use it;
// it outlives every request.
struct ApiContext {
  ApiOptions options;
  std::string model;  // The folder or hub id that was loaded.
  std::string fingerprint;
  RequestLimits limits;
  GenerationDefaults defaults;
  const Tokenizer* optional_tokenizer = nullptr;
  const Vocabulary& vocabulary;
  const ChatPrompter& chat;
  Dialect dialect;
  const GrammarCompiler* grammars = nullptr;  // Null without a tokenizer.
  ClientId client{};                          // Whose requests these are.

  // Throws Error if the model has none.
  const Tokenizer& tokenizer() const {
    if (optional_tokenizer != nullptr) return *optional_tokenizer;
    throw Error(
        "The model has no tokenizer, so it cannot read or write text. Send token ids as the "
        "`prompt` of /v1/completions, or start the server with --tokenizer.");
  }
};

}  // namespace lockstep
