#include "cli/check/prompts.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/lines.h"
#include "protocol/openai/chat_completions.h"
#include "protocol/openai/completions.h"
#include "text/utf8.h"

namespace lockstep::check {
namespace {

constexpr double kSeededTemperature = 0.8;
constexpr int kAlternatives = 5;

std::shared_ptr<const Json> ReadBody(std::string_view line) {
  constexpr const char* kForm = R"(each line must be one JSON object, such as {"prompt": "Hi"})";
  std::shared_ptr<const Json> body;
  try {
    body = std::make_shared<const Json>(ParseJson(line));
  } catch (const Error& error) {
    throw Error("{}, but this gives: {}", kForm, error.what());
  }
  if (!body->is_object()) throw Error("{}.", kForm);
  const Field fields(*body);
  if (static_cast<bool>(fields["prompt"]) == static_cast<bool>(fields["messages"])) {
    throw Error("give exactly one of `prompt` and `messages`.");
  }
  return body;
}

// Judges by the file's extension, or by a beginning that no one would type as a prompt.
bool HoldsJson(const std::filesystem::path& path, std::string_view text) {
  const std::filesystem::path extension = path.extension();
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
  const std::size_t key = text.find_first_not_of(" \t\r\n[{");
  return key != std::string_view::npos && text[key] == '"' && text.find('{') < key;
}

Json BodyOf(const Prompt& prompt, int index, bool chat) {
  const auto* text = std::get_if<std::string>(&prompt.content);
  if (text == nullptr) return *std::get<std::shared_ptr<const Json>>(prompt.content);
  Json body = {{"temperature", index % 2 == 0 ? 0 : kSeededTemperature}};
  if (chat) {
    body["messages"].push_back({{"role", "user"}, {"content", *text}});
  } else {
    body["prompt"] = *text;
  }
  return body;
}

std::vector<Request> ReadChoices(Json body, int seed, int max_tokens, const ApiContext& context) {
  body.erase("model");  // Recorded traffic names the model that it was sent to.
  if (body["seed"].is_null() || body["seed"] == -1) body["seed"] = seed;
  if (body["max_tokens"].is_null()) body["max_tokens"] = max_tokens;
  const auto read = body["messages"].is_null() ? ReadCompletion : ReadChatCompletion;
  Generation generation = read(Field(body), "check", context);
  generation.Constrain();
  std::vector<Request> choices;
  choices.reserve(generation.choices.size());
  for (int i = 0; i < generation.choices.size(); ++i) choices.push_back(generation.choices[i]);
  return choices;
}

}  // namespace

std::vector<Prompt> ReadPrompts(const std::filesystem::path& path) {
  const std::string text = ReadTextFile(path);
  const bool json = HoldsJson(path, text);
  std::vector<Prompt> prompts;
  std::string_view rest = text;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = Trimmed(TakeLine(rest));
    if (line.empty()) continue;
    const std::string name = fmt::format("line {}", number);
    try {
      if (!IsUtf8(line)) throw Error("this is not UTF-8 text. Save the file as UTF-8.");
      if (line.find('\0') != std::string_view::npos) {
        throw Error("there is a NUL byte. Remove it, or if the file is UTF-16, save it as UTF-8.");
      }
      prompts.push_back(json ? Prompt{name, ReadBody(line)} : Prompt{name, std::string(line)});
    } catch (const Error& error) {
      throw ConfigError("{}, {}: {}", path.string(), name, error.what());
    }
  }
  if (prompts.empty()) throw ConfigError("{} holds no prompts.", path.string());
  return prompts;
}

std::vector<Case> MakeCases(const std::vector<Prompt>& prompts, int max_tokens, bool chat,
                            const ApiContext& context) {
  std::vector<Case> cases;
  for (int i = 0; i < Count(prompts); ++i) {
    const std::string& name = prompts[i].name;
    std::vector<Request> choices;
    try {
      choices = ReadChoices(BodyOf(prompts[i], i, chat), i, max_tokens, context);
    } catch (const Error& error) {
      throw ConfigError("Cannot run the prompt \"{}\": {}", name, error.what());
    }
    for (int j = 0; j < Count(choices); ++j) {
      Request& request = choices[j];
      if (!request.logprobs) request.logprobs = std::min(kAlternatives, context.limits.vocab_size);
      cases.push_back(
          {choices.size() == 1 ? name : fmt::format("{}, choice {}", name, j), std::move(request)});
    }
  }
  return cases;
}

}  // namespace lockstep::check
