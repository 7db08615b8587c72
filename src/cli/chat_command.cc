#include "cli/chat_command.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/system.h"
#include "cli/bench/interruption.h"
#include "cli/bench/target.h"
#include "cli/parsing/flag_set.h"

namespace lockstep {
namespace {

struct TerminalChatOptions {
  std::string url = "http://localhost:8000/v1";
  std::optional<std::string> model;
  std::optional<std::string> system_prompt;
  std::optional<std::string> quick;
  // A reply takes as long as it takes.
  bench::ClientOptions client{.api_key = GetEnv("OPENAI_API_KEY"), .timeout = Seconds{86'400}};
};

// The flags are those of `vllm chat`.
void AddTerminalChatFlags(FlagSet& flags, TerminalChatOptions& options) {
  const auto into = [](auto& field) { return [&field](const std::string& text) { field = text; }; };
  flags.Group("Chat");
  flags.Value("--url", "URL", "Default: " + options.url, into(options.url));
  flags.Value("--model-name", "NAME", "Default: the first that the server lists",
              into(options.model));
  flags.Value("--api-key", "KEY", "Default: $OPENAI_API_KEY", into(options.client.api_key));
  flags.Value("--system-prompt", "TEXT", "Opens the conversation", into(options.system_prompt));
  flags.Value("--quick", "MESSAGE", "Send this, print the reply and exit (also -q)",
              into(options.quick));
}

// A model's text may break lines and indent, but not drive the terminal.
void Show(std::FILE* stream, std::string_view text) {
  while (!text.empty()) {
    const std::string_view run = text.substr(0, text.find_first_of("\n\t"));
    const std::string_view separator = text.substr(run.size(), 1);
    fmt::print(stream, "{}{}", EscapeControls(run), separator);
    text.remove_prefix(run.size() + separator.size());
  }
  std::fflush(stream);
}

std::string TextAt(const Json& delta, const char* key) {
  const auto found = delta.find(key);
  return found != delta.end() && found->is_string() ? found->get<std::string>() : "";
}

// Prints a reply as it streams. Reasoning goes to standard error, so a pipe gets the answer alone.
class ReplyPrinter {
 public:
  void Read(std::string_view data) {
    if (data == "[DONE]") return;
    const Json event = ParseJson(data);
    if (event.contains("error")) throw Error("The reply failed: {}", DumpJson(event["error"]));
    for (const Json& choice : event.at("choices")) {
      const Json& delta = choice.at("delta");
      std::string thought = TextAt(delta, "reasoning");
      if (thought.empty()) thought = TextAt(delta, "reasoning_content");
      const std::string text = TextAt(delta, "content");
      Show(stderr, thought);
      thinking_ = thinking_ || !thought.empty();
      if (!text.empty() && std::exchange(thinking_, false)) Show(stderr, "\n");
      Show(stdout, text);
      content_ += text;
      if (finish_reason_.empty()) finish_reason_ = TextAt(choice, "finish_reason");
    }
  }

  const std::string& content() const { return content_; }
  const std::string& finish_reason() const { return finish_reason_; }

 private:
  std::string content_;
  std::string finish_reason_;
  bool thinking_ = false;
};

class TerminalChat {
 public:
  explicit TerminalChat(const TerminalChatOptions& options)
      : target_(options.url, options.client), client_options_(options.client) {
    request_["model"] = target_.ChooseModel(options.model);
    request_["stream"] = true;
    if (options.system_prompt) Remember("system", *options.system_prompt);
  }

  // Ctrl-C ends the reply where it is. A message that fails is forgotten, and false returned.
  bool Say(const std::string& message) {
    Remember("user", message);
    ReplyPrinter reply;
    const std::string failure = Stream(reply);
    if (failure.empty() || !reply.content().empty()) Show(stdout, "\n");
    if (!failure.empty()) {
      LogError("{}", failure);
      request_["messages"].erase(request_["messages"].size() - 1);
      return false;
    }
    if (reply.finish_reason() == "length") LogWarning("The reply reached the limit on its length.");
    Remember("assistant", reply.content());
    return true;
  }

 private:
  void Remember(const char* role, const std::string& content) {
    request_["messages"].push_back(Json{{"role", role}, {"content", content}});
  }

  // Returns what went wrong, if anything.
  std::string Stream(ReplyPrinter& reply) const {
    bench::EventStream events;
    const bench::EventStream::Sink read = [&](std::string_view data) { reply.Read(data); };
    std::string failure;
    const auto end = [&](const bench::ExchangeResult& result) {
      failure = bench::DescribeFailure(result);
      if (failure.empty() && reply.finish_reason().empty()) failure = "The reply was cut off.";
    };
    bench::Client client(client_options_);
    client.Start({.url = target_.UrlOf("/chat/completions"),
                  .body = DumpJson(request_),
                  .on_bytes = [&](std::string_view bytes) { events.Feed(bytes, read); },
                  .on_end = end});
    const bench::Interruption interruption;
    while (client.running() > 0 && bench::Interruption::signal() == 0) client.Poll(Seconds{0.1});
    if (bench::Interruption::signal() == SIGTERM) std::_Exit(128 + SIGTERM);
    return failure;
  }

  bench::Target target_;
  bench::ClientOptions client_options_;
  Json request_;
};

}  // namespace

int RunChat(const std::vector<std::string>& arguments) {
  TerminalChatOptions options;
  FlagSet flags("lockstep chat", "Chats with a running server, a line for each message.");
  AddTerminalChatFlags(flags, options);
  std::vector<std::string> spelt = arguments;
  for (std::string& argument : spelt) {
    if (argument == "-q") argument = "--quick";  // Elsewhere it is --quantization.
  }
  if (!flags.Parse(spelt)) return EXIT_SUCCESS;

  TerminalChat chat(options);
  if (options.quick) return chat.Say(*options.quick) ? EXIT_SUCCESS : EXIT_FAILURE;
  const bool terminal = isatty(STDIN_FILENO) != 0;
  if (terminal) Show(stderr, "Ctrl-C stops a reply, and Ctrl-D leaves.\n");
  int status = EXIT_SUCCESS;
  for (std::string line;;) {
    if (terminal) Show(stderr, "\n> ");
    if (!std::getline(std::cin, line)) return status;
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty() && !chat.Say(line)) status = EXIT_FAILURE;
  }
}

}  // namespace lockstep
