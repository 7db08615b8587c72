#include "protocol/responses/response_messages.h"

#include <algorithm>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/chat/chat_fields.h"
#include "protocol/dialects/harmony.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

std::string_view WithoutFunctionsPrefix(std::string_view name) {
  constexpr std::string_view kPrefix = "functions.";
  return name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0);
}

void WriteRawMessage(std::span<const TokenId> tokens, const Tokenizer& tokenizer,
                     JsonWriter& json) {
  json.Object([&] {
    json.Key("type").String("raw_message_tokens");
    json.Key("message").String(tokenizer.Decode(tokens, /*skip_special_tokens=*/false));
    json.Key("tokens").Array([&] {
      for (const TokenId token : tokens) json.Int(ToIndex(token));
    });
  });
}

// Cuts tokens into Harmony's messages. Only its marker tokens delimit them, so no text can.
class HarmonySplitter {
 public:
  explicit HarmonySplitter(const Tokenizer& tokenizer)
      : tokenizer_(tokenizer),
        start_(tokenizer.Find(harmony::kStart)),
        channel_(tokenizer.Find(harmony::kChannel)),
        constrain_(tokenizer.Find(harmony::kConstrain)),
        message_(tokenizer.Find(harmony::kMessage)),
        ends_{tokenizer.Find(harmony::kEnd), tokenizer.Find(harmony::kCall),
              tokenizer.Find(harmony::kReturn)} {}

  // Writes each message that ends within `tokens`. The last one may go on in the next call.
  void Write(std::span<const TokenId> tokens, JsonWriter& json) {
    for (const TokenId token : tokens) {
      if (std::ranges::count(ends_, token) > 0) {
        Flush(json);
      } else if (in_text_) {
        text_.push_back(token);
      } else if (token == message_) {
        in_text_ = true;
      } else if (token == channel_) {
        in_channel_ = true;
      } else if (token != start_ && token != constrain_) {
        (in_channel_ ? after_channel_ : sender_).push_back(token);
      }
    }
  }

  // Writes the message that is open, unless it is only a header.
  void Flush(JsonWriter& json) {
    if (in_text_) json.Object([&] { WriteMessage(json); });
    sender_.clear();
    after_channel_.clear();
    text_.clear();
    in_channel_ = in_text_ = false;
  }

 private:
  // A header reads "AUTHOR to=RECIPIENT<|channel|>CHANNEL TYPE", with the recipient on either side.
  void WriteMessage(JsonWriter& json) const {
    std::optional<std::string> recipient;
    const auto words_of = [&](const std::vector<TokenId>& tokens) {
      std::vector<std::string> words;
      std::istringstream text(tokenizer_.Decode(tokens, /*skip_special_tokens=*/true));
      for (std::string word; text >> word;) {
        if (word.starts_with("to=")) {
          recipient = word.substr(3);
        } else {
          words.push_back(word);
        }
      }
      return words;
    };
    const std::vector<std::string> sender = words_of(sender_);
    const std::vector<std::string> channel = words_of(after_channel_);
    const std::string author = sender.empty() ? "assistant" : sender.front();
    const bool is_tool = WithoutFunctionsPrefix(author) != author;
    json.Key("role").String(is_tool ? "tool" : author);
    json.Key("name");
    is_tool ? json.String(author) : json.Null();
    json.Key("content").Array([&] {
      json.Object([&] {
        json.Key("type").String("text");
        json.Key("text").String(tokenizer_.Decode(text_, /*skip_special_tokens=*/false));
      });
    });
    if (!channel.empty()) json.Key("channel").String(channel.front());
    if (recipient) json.Key("recipient").String(*recipient);
    if (channel.size() > 1) json.Key("content_type").String(channel[1]);
  }

  const Tokenizer& tokenizer_;
  std::optional<TokenId> start_;
  std::optional<TokenId> channel_;
  std::optional<TokenId> constrain_;
  std::optional<TokenId> message_;
  std::vector<std::optional<TokenId>> ends_;

  std::vector<TokenId> sender_;
  std::vector<TokenId> after_channel_;
  std::vector<TokenId> text_;
  bool in_channel_ = false;
  bool in_text_ = false;
};

void AddPreviousReply(const Field& message, MessageBuilder& messages) {
  std::vector<ContentPart> content = ReadContent(message["content"], Media::kNote);
  if (const auto recipient = message["recipient"].String()) {
    messages.AddCall({.name = PastCallName(WithoutFunctionsPrefix(*recipient)),
                      .arguments = JoinTexts(content, "")});
  } else if (message["channel"].String() == "analysis") {
    messages.AddReasoning(JoinTexts(content, ""));
  } else {
    messages.AddContent("assistant", std::move(content));
  }
  for (const Field& call : message["tool_calls"].Items(limit::kListItems)) {
    const Field function = call["function"];
    messages.AddCall({.id = std::string(call["id"].String().value_or("")),
                      .name = PastCallName(function["name"].RequiredString()),
                      .arguments = ReadArgumentsText(function["arguments"])});
  }
}

}  // namespace

void WriteResponseMessages(std::span<const TokenId> prompt, std::span<const TokenRecord> output,
                           const ApiContext& context, JsonWriter& json) {
  std::vector<TokenId> reply(output.size());
  std::ranges::transform(output, reply.begin(), &TokenRecord::token);
  const Tokenizer& tokenizer = context.tokenizer();
  if (!context.dialect.separate_messages()) {
    json.Key("input_messages").Array([&] { WriteRawMessage(prompt, tokenizer, json); });
    json.Key("output_messages").Array([&] { WriteRawMessage(reply, tokenizer, json); });
    return;
  }
  HarmonySplitter splitter(tokenizer);
  json.Key("input_messages").Array([&] { splitter.Write(prompt, json); });
  json.Key("output_messages").Array([&] {
    splitter.Write(reply, json);
    splitter.Flush(json);
  });
}

void AddPreviousMessages(const Field& list, MessageBuilder& messages) {
  for (const Field& message : list.Items(limit::kListItems)) {
    const Field author = message["author"].is_object() ? message["author"] : message;
    const std::string_view role = author["role"].ShortText();
    if (role == "assistant") {
      AddPreviousReply(message, messages);
    } else if (role == "tool") {
      Message& result = messages.AddResult(message["tool_call_id"].String().value_or(""),
                                           ReadContent(message["content"], Media::kNote));
      if (const auto name = author["name"].String()) result.name = WithoutFunctionsPrefix(*name);
    } else if (role != "system" && role != "developer") {
      messages.AddContent(role, ReadContent(message["content"], Media::kNote));
    }
  }
}

}  // namespace lockstep
