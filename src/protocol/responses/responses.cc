#include "protocol/responses/responses.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "protocol/chat/chat_request.h"
#include "protocol/chat/chat_translation.h"
#include "protocol/json_writer.h"
#include "protocol/openai/openai_request.h"
#include "protocol/request_id.h"
#include "protocol/request_limits.h"
#include "protocol/responses/responses_format.h"

namespace lockstep {
namespace {

// The model knows only functions, in one flat list. `tool` has a `name`.
std::string FunctionName(std::string_view space, const Field& tool) {
  return fmt::format("{}{}{}", space, space.empty() ? "" : "__", ReadToolName(tool["name"]));
}

// For a past call or a choice, which name their own namespace.
std::string FunctionName(const Field& reference) {
  return FunctionName(reference["namespace"].String().value_or(""), reference);
}

// A string, or a list of them.
Json Texts(const Field& content) {
  if (content.is_string()) return content.json();
  if (content && !content.is_list()) content.Refuse("must be a string or a list of parts.");
  Json texts = Json::array();
  for (const Field& part : content.Items(limit::kListItems)) texts.push_back(PartText(part));
  return texts;
}

// Another server's item may have only a summary, or only ciphertext, which is of no use here.
void AddReasoning(const Field& item, Conversation& conversation) {
  std::vector<Field> parts = item["content"].Items(limit::kListItems);
  if (parts.empty()) parts = item["summary"].Items(limit::kListItems);
  for (const Field& part : parts) conversation.AddReasoning(*part["text"].Required().String());
}

// Harmony shows a call as the model spelt it, so text stays text. It is parsed here only so that an
// error names the client's field.
Json CheckedArguments(const Field& arguments) {
  Json parsed = ReadArguments(arguments);
  if (arguments.is_string()) return arguments.json();
  return parsed;
}

void AddItem(const Field& item, Conversation& conversation) {
  const std::string_view type = item["type"].String().value_or("message");
  if (type == "message") {
    const std::string_view role = item["role"].ShortText();
    conversation.AddMessage(role == "developer" ? "system" : role,
                            Texts(item["content"].Required()));
  } else if (type == "reasoning") {
    AddReasoning(item, conversation);
  } else if (type == "function_call") {
    conversation.AddCall(item["call_id"].ShortText(), FunctionName(item),
                         CheckedArguments(item["arguments"]));
  } else if (type == "custom_tool_call") {
    conversation.AddCall(item["call_id"].ShortText(), FunctionName(item),
                         {{kCustomInput, *item["input"].Required().String()}});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    conversation.AddResult(item["call_id"].ShortText(), Texts(item["output"]));
  } else {
    item.Refuse("has the type {}, which this server does not support. Leave it out.", Quote(type));
  }
}

Conversation Recall(const Field& id, ResponseStore& store) {
  if (!id) return Conversation();
  const auto previous = store.Get(id.ShortText(), "previous_response_id");
  Conversation conversation(ParseJson(previous->messages));
  const Json body = ParseJson(previous->body);
  for (const Field& item : Field(&body, id.name())["output"].Items(limit::kListItems)) {
    AddItem(item, conversation);
  }
  return conversation;
}

// A last message that is marked as unfinished is continued.
Json ReadInput(const Field& body, ResponseStore& store, ChatTranslation& chat) {
  Conversation conversation = Recall(body["previous_response_id"], store);
  const Field input = body["input"].Required();
  bool unfinished = false;
  if (input.is_string()) {
    conversation.AddMessage("user", input.json());
  } else {
    if (!input.is_list()) input.Refuse("must be a string or a list of items.");
    for (const Field& item : input.Items(limit::kListItems)) {
      AddItem(item, conversation);
      const auto status = item["status"].String();
      unfinished = status == "in_progress" || status == "incomplete";
    }
  }
  chat.Set("continue_final_message", unfinished && conversation.CanContinue(), input);
  return conversation.Take();
}

// A custom tool takes free text. The model sees a function with one string, and reads any grammar
// as that string's description.
Json CustomToolSchema(const Field& tool) {
  Json input = {{"type", "string"}};
  if (const auto grammar = tool["format"]["definition"].String()) {
    input["description"] = fmt::format("Text that follows this grammar:\n{}", *grammar);
  }
  return {{"type", "object"},
          {"properties", {{kCustomInput, std::move(input)}}},
          {"required", Json::array({kCustomInput})}};
}

// Turns `tools` and `tool_choice` into those of a chat request.
class ToolTranslator {
 public:
  ToolTranslator(const Field& choice, ResponseSettings& settings) : settings_(settings) {
    if (!choice) return;
    if (choice.is_string()) {
      choice_ = choice.json();
      return;
    }
    const std::string_view type = choice["type"].ShortText();
    if (type == "function" || type == "custom") {
      choice_ = NamedChoice(FunctionName(choice));
    } else if (type == "allowed_tools") {
      choice_ = choice["mode"].String().value_or("auto");
      allowed_.emplace();
      for (const Field& tool : choice["tools"].Required().Items(limit::kListItems)) {
        if (tool["name"]) allowed_->insert(FunctionName(tool));
      }
    } else {
      choice.Refuse("asks for the built-in tool {}, which this server lacks.", Quote(type));
    }
  }

  // Returns false for a tool that OpenAI's servers would run, such as web search. Codex offers
  // those to every model, so they are left out and not refused.
  bool Add(const Field& tool, std::string_view space) {
    const std::string_view type = tool["type"].ShortText();
    if (type == "namespace" && space.empty()) {
      const std::string_view name = ReadToolName(tool["name"]);
      for (const Field& member : tool["tools"].Items(limit::kListItems)) Add(member, name);
      return true;
    }
    const bool custom = type == "custom";
    if (!custom && type != "function") return false;
    const std::string name = FunctionName(space, tool);
    if (allowed_ && !allowed_->contains(name)) return true;
    if (Count(tools_) == limit::kListItems) {
      tool.Refuse("is one tool too many; the limit is {}.", limit::kListItems);
    }
    const Json schema = custom ? CustomToolSchema(tool) : Json();
    tools_.push_back(ChatTool(name, tool, custom ? Field(schema) : tool["parameters"]));
    settings_.tools[name] = {std::string(tool["name"].ShortText()), std::string(space), custom};
    return true;
  }

  void Finish(ChatTranslation& chat) { chat.SetTools(std::move(tools_), std::move(choice_)); }

 private:
  ResponseSettings& settings_;
  Json tools_ = Json::array();
  Json choice_;
  std::optional<std::set<std::string>> allowed_;
};

void TranslateResponsesTools(const Field& body, ChatTranslation& chat, ResponseSettings& settings) {
  ToolTranslator translator(body["tool_choice"], settings);
  JsonWriter offered(settings.echoed.emplace_back("tools", "").second);
  offered.Array([&] {
    for (const Field& tool : body["tools"].Items(limit::kListItems)) {
      if (translator.Add(tool, "")) offered.Raw(tool.Dump());
    }
  });
  translator.Finish(chat);
  chat.Alias("parallel_tool_calls", body["parallel_tool_calls"]);
}

void TranslateOptions(const Field& body, ChatTranslation& chat) {
  for (const char* name : {"conversation", "prompt"}) {
    if (body[name]) body[name].Refuse("is not supported by this server. Leave it out.");
  }
  if (body["background"].Bool().value_or(false)) {
    body["background"].Refuse("is not supported by this server. Use `stream`.");
  }
  body["metadata"].Members(limit::kListItems);  // Checked, since it is echoed.
  chat.Alias("max_tokens", body["max_output_tokens"]);
  chat.Alias("reasoning_effort", body["reasoning"]["effort"]);
  chat.Set("response_format", ChatResponseFormat(body["text"]["format"]), body["text"]);

  const Field truncation = body["truncation"];
  const std::string_view mode = truncation.String().value_or("disabled");
  if (mode != "auto" && mode != "disabled") truncation.Refuse(R"(must be "auto" or "disabled".)");
  if (mode == "auto") chat.Set("truncate_prompt_tokens", -1, truncation);

  const bool scored = std::ranges::any_of(
      body["include"].Items(limit::kListItems),
      [](const Field& item) { return item.String() == "message.output_text.logprobs"; });
  if (ReadAtLeast(body["top_logprobs"], -1).value_or(0) != 0 || scored) {
    chat.Set("logprobs", true, body["include"]);
    chat.Alias("top_logprobs", body["top_logprobs"]);
  }
}

void Echo(const Field& body, ResponseSettings& settings) {
  for (const auto& [name, absent] : {std::pair{"instructions", "null"},
                                     {"max_output_tokens", "null"},
                                     {"metadata", "null"},
                                     {"parallel_tool_calls", "true"},
                                     {"previous_response_id", "null"},
                                     {"reasoning", "null"},
                                     {"text", R"({"format":{"type":"text"}})"},
                                     {"tool_choice", R"("auto")"},
                                     {"truncation", R"("disabled")"}}) {
    settings.echoed.emplace_back(name, body[name] ? body[name].Dump() : absent);
  }
}

}  // namespace

Generation ReadResponses(const Field& body, std::string_view request_id, const ApiContext& context,
                         const std::shared_ptr<ResponseStore>& store) {
  CheckModel(body, context);
  ChatTranslation chat(body);
  ResponseSettings settings;
  TranslateOptions(body, chat);
  TranslateResponsesTools(body, chat, settings);
  Json messages = ReadInput(body, *store, chat);
  const std::string_view given_id = body["request_id"].String().value_or(request_id);
  const bool stores = body["store"].Bool().value_or(true) && store->enabled();
  if (stores || body["previous_response_id"]) {
    std::string text = DumpJson(messages);
    if (std::ssize(text) > limit::kTextBytes || HasFarTooManyValues(text)) {
      body["input"].Refuse(
          "makes a conversation of more than {} bytes or {} JSON values. Start anew.",
          limit::kTextBytes, limit::kJsonValues);
    }
    if (stores) settings.messages = std::move(text);
  }
  if (stores) settings.store = store;
  // Whoever has the id of a stored response can read it, so no client chooses one.
  settings.id = "resp_" + MakeRequestId(settings.store ? "" : given_id);
  if (const auto text = body["instructions"].String(); text && !text->empty()) {
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", *text}});
  }
  chat.Set("messages", std::move(messages), body["input"]);

  ChatRequest request = ReadChatRequest(chat.fields(), std::nullopt, context);
  Echo(body, settings);
  auto format = MakeResponsesFormat(body, std::move(settings), request, context);
  const bool stream = body["stream"].Bool().value_or(false);
  return MakeGeneration(std::move(request), std::move(format), stream, context);
}

std::string DeleteResponse(std::string_view id, ResponseStore& store) {
  store.Erase(id, "response_id");
  return WriteObject([&](JsonWriter& json) {
    json.Key("id").String(id);
    json.Key("object").String("response");
    json.Key("deleted").Bool(true);
  });
}

}  // namespace lockstep
