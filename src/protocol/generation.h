#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/request.h"
#include "protocol/api_context.h"
#include "protocol/replies/reply.h"
#include "protocol/requests/choices.h"

namespace lockstep {

// Compiles a grammar, which can take seconds, and returns its first state. Throws RequestError.
using GrammarStarter = std::function<std::unique_ptr<GrammarState>()>;

// A grammar that holds for some of a request's prompts.
struct PromptGrammar {
  GrammarStarter start;
  std::vector<int> prompts;
};

// What every route that generates makes of its request. The engine accepts each of the choices.
struct Generation {
  Choices choices;
  ReplyBuilder reply;
  GrammarStarter start_grammar;                // May be empty.
  std::vector<PromptGrammar> prompt_grammars;  // A batch has these instead.

  bool has_grammar() const { return start_grammar || !prompt_grammars.empty(); }

  // Gives the choices their grammars, if there are any. Call it before they are submitted.
  void Constrain();
};

// Which tokens of an overlong prompt are kept.
struct Truncation {
  std::optional<int> keep;  // -1 keeps as many as leave room for the reply.
  bool keep_first = false;
};

// A request in the terms that all routes share.
struct GenerationSpec {
  std::vector<std::vector<TokenId>> prompts;
  Truncation truncation;
  int n = 1;  // Choices for each prompt. The i-th adds i to the seed.
  // A limit that the client gave must fit in the context; the fallback is cut to fit.
  std::optional<int> max_tokens;
  std::optional<int> fallback_max_tokens;
  int stream_interval = 1;
  Request options;  // All that the engine needs besides the prompt and max_tokens.
};

// How many tokens at each end of a prompt its tokenizer has added to the text, such as a BOS.
struct PromptFrame {
  int before = 0;
  int after = 0;
};

// Cuts `prompt` as `spec` asks, and returns whether that removed anything. The frame stays and
// counts towards the limit, unless it alone exceeds it.
bool TruncatePrompt(const GenerationSpec& spec, int max_model_len, PromptFrame frame,
                    std::vector<TokenId>& prompt);

// Truncates the prompts in place, and returns the choices, prompt by prompt. Throws RequestError
// if the engine would refuse any, or they are too much together.
Choices MakeChoices(GenerationSpec& spec, const ApiContext& context);

}  // namespace lockstep
