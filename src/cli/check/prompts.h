#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/json_fwd.h"
#include "engine/request.h"
#include "protocol/api_context.h"

namespace lockstep::check {

struct Prompt {
  std::string name;  // "line 3".
  // What a user says, or the body of a request with `prompt` or `messages`.
  std::variant<std::string, std::shared_ptr<const Json>> content;
};

// Chat, editing, code and JSON, some of which repeat their input and some of which cannot.
std::vector<Prompt> BuiltInPrompts();

// Plain text with a prompt on each line, or JSON Lines. Throws a ConfigError that names the line.
std::vector<Prompt> ReadPrompts(const std::filesystem::path& path);

// One choice of a prompt.
struct Case {
  std::string name;
  Request request;  // It asks for log-probabilities.
};

// Reads the prompts as the server would. Texts are greedy and seeded in turn, and go through the
// chat template if `chat`. `max_tokens` is for those that give none. Throws ConfigError.
std::vector<Case> MakeCases(const std::vector<Prompt>& prompts, int max_tokens, bool chat,
                            const ApiContext& context);

}  // namespace lockstep::check
