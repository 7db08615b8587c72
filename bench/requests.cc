#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "base/file.h"
#include "benchmarks.h"
#include "protocol/dialects/registry.h"
#include "protocol/messages/messages.h"
#include "protocol/openai/chat_completions.h"
#include "protocol/responses/responses.h"
#include "statistics.h"

namespace lockstep::bench {
namespace {

enum class Api { kChat, kResponses, kMessages };

// `count` items, made from their indices.
std::string Repeat(int count, const std::function<std::string(int)>& item, const char* separator) {
  std::string text;
  for (int i = 0; i < count; ++i) text += (i == 0 ? "" : separator) + item(i);
  return text;
}

std::string Body(Api api, const std::string& messages, const std::string& tools = "null") {
  return fmt::format(R"({{"{}":[{}],"tools":{},"max_tokens":1}})",
                     api == Api::kResponses ? "input" : "messages", messages, tools);
}

std::string Message(const char* role, const std::string& text) {
  return fmt::format(R"({{"role":"{}","content":"{}"}})", role, text);
}

std::string Sentence(int index) {
  return fmt::format("Line {} of the report says that café prices rose by {}%.", index, index % 17);
}

std::string Tool(Api api, int index, int parameters) {
  const auto parameter = [](int i) {
    return fmt::format(R"("p{}":{{"type":"string","description":"{}"}})", i, Sentence(i));
  };
  const std::string members =
      fmt::format(R"("name":"f{}","description":"{}","{}":{{"type":"object","properties":{{{}}}}})",
                  index, Sentence(index), api == Api::kMessages ? "input_schema" : "parameters",
                  Repeat(parameters, parameter, ","));
  if (api == Api::kMessages) return "{" + members + "}";
  return R"({"type":"function",)" +
         (api == Api::kChat ? R"("function":{)" + members + "}}" : members + "}");
}

// A call and its result.
std::string Exchange(Api api, int index) {
  constexpr const char* kChat =
      R"({{"role":"assistant","tool_calls":[{{"id":"c{0}","function":{{"name":"f","arguments":"{{}}"}}}}]}},
         {{"role":"tool","tool_call_id":"c{0}","content":"{1}"}})";
  constexpr const char* kResponses =
      R"({{"type":"function_call","call_id":"c{0}","name":"f","arguments":"{{}}"}},
         {{"type":"function_call_output","call_id":"c{0}","output":"{1}"}})";
  constexpr const char* kMessages =
      R"({{"role":"assistant","content":[{{"type":"tool_use","id":"c{0}","name":"f","input":{{}}}}]}},
         {{"role":"user","content":[{{"type":"tool_result","tool_use_id":"c{0}","content":"{1}"}}]}})";
  const char* form = api == Api::kChat ? kChat : api == Api::kResponses ? kResponses : kMessages;
  return fmt::format(fmt::runtime(form), index, Sentence(index));
}

struct Shape {
  const char* name;
  int usual;
  std::function<std::string(Api, int)> body;
};

std::vector<Shape> Shapes() {
  const std::string hello = Message("user", "Hello");
  const auto text = [](const std::function<std::string(int)>& piece) {
    return [piece](Api api, int n) { return Body(api, Message("user", Repeat(n, piece, ""))); };
  };
  const auto turn = [](int i) { return Message(i % 2 == 0 ? "assistant" : "user", Sentence(i)); };
  return {
      {"sentences", 1000, text(Sentence)},
      {"letters of one word", 50000, text([](int i) { return std::string(1, "theandin"[i % 8]); })},
      {"spaces", 50000, text([](int) { return " "; })},
      {"digits", 50000, text([](int i) { return std::to_string(i % 10); })},
      {"combining accents", 25000, text([](int i) { return i % 2 == 0 ? "\\u0301" : "\\u0323"; })},
      {"messages", 200,
       [=](Api api, int n) { return Body(api, hello + "," + Repeat(n, turn, ",")); }},
      {"calls with results", 200,
       [=](Api api, int n) {
         return Body(api, hello + "," + Repeat(n, [&](int i) { return Exchange(api, i); }, ","));
       }},
      {"tools", 100,
       [=](Api api, int n) {
         return Body(api, hello,
                     "[" + Repeat(n, [&](int i) { return Tool(api, i, 4); }, ",") + "]");
       }},
      {"parameters of one tool", 400,
       [=](Api api, int n) { return Body(api, hello, "[" + Tool(api, 0, n) + "]"); }},
  };
}

}  // namespace

void BenchmarkRequests(const std::filesystem::path& folder, const std::string& chat_template,
                       int rounds) {
  TokenizerConfig config = ReadTokenizerConfig(folder);
  const Tokenizer tokenizer(folder / "tokenizer.json", config);
  if (!chat_template.empty()) config.chat_templates = {{"default", ReadTextFile(chat_template)}};
  const ChatPrompter chat(&tokenizer, config, {}, &HermesCalls());
  const ApiContext context{
      .options = {.model_names = {"model"}},
      .limits = {.vocab_size = tokenizer.vocabulary().size(), .max_model_len = 1 << 22},
      .optional_tokenizer = &tokenizer,
      .vocabulary = tokenizer.vocabulary(),
      .chat = chat,
      .dialect = {.calls = &HermesCalls(), .auto_tool_choice = true}};
  const auto store = std::make_shared<ResponseStore>(0);
  const auto read = [&](Api api, const std::string& text) {
    const auto body = ParseBody(text);
    if (api == Api::kChat) return ReadChatCompletion(Field(*body), "", context);
    if (api == Api::kMessages) return ReadMessages(Field(*body), "", context);
    return ReadResponses(Field(*body), "", context, store).generation;
  };

  fmt::print("\nTime to parse, template and tokenise ten times as much, {} rounds\n", rounds);
  fmt::print("  {:30}{:>9}  {:22}{:22}{}\n", "usual size", "chat, ms", "chat", "responses",
             "messages");
  for (const Shape& shape : Shapes()) {
    Series usual_ms;
    std::string ratios;
    for (const Api api : {Api::kChat, Api::kResponses, Api::kMessages}) {
      const std::string usual = shape.body(api, shape.usual);
      const std::string tenfold = shape.body(api, 10 * shape.usual);
      Series ratio;
      for (int round = 0; round < rounds; ++round) {
        const auto [small, large] =
            TimePair(round, [&] { read(api, usual); }, [&] { read(api, tenfold); });
        ratio.Add(large / small);
        if (api == Api::kChat) usual_ms.Add(1000 * small);
      }
      ratios += fmt::format("{:22}", ratio.Summary(1));
    }
    fmt::print("  {:30}{:9.1f}  {}\n", fmt::format("{} {}", shape.usual, shape.name),
               usual_ms.Quantile(0.5), ratios);
  }
}

}  // namespace lockstep::bench
