#include "protocol/openai/model_routes.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "protocol/openai/chat_conversation.h"
#include "protocol/replies/json_writer.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/prompt_encoding.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

void WritePermission(std::int64_t created, JsonWriter& json) {
  json.Key("id").String("modelperm-0");
  json.Key("object").String("model_permission");
  json.Key("created").Int(created);
  for (const char* name : {"allow_sampling", "allow_logprobs", "allow_view"}) {
    json.Key(name).Bool(true);
  }
  for (const char* name :
       {"allow_create_engine", "allow_search_indices", "allow_fine_tuning", "is_blocking"}) {
    json.Key(name).Bool(false);
  }
  json.Key("organization").String("*");
  json.Key("group").Null();
}

}  // namespace

std::string DescribeModel(std::string_view name, std::int64_t created, const ApiContext& context) {
  CheckModelName(name, context);
  return WriteObject([&](JsonWriter& json) {
    json.Key("id").String(name);
    json.Key("object").String("model");
    json.Key("created").Int(created);
    json.Key("owned_by").String("vllm");  // Clients read this to tell which dialect is spoken.
    json.Key("root").String(context.model);
    json.Key("parent").Null();
    json.Key("max_model_len").Int(context.limits.max_model_len);
    json.Key("permission").Array([&] { json.Object([&] { WritePermission(created, json); }); });
  });
}

std::string ListModels(std::int64_t created, const ApiContext& context) {
  return WriteObject([&](JsonWriter& json) {
    json.Key("object").String("list");
    json.Key("data").Array([&] {
      for (const auto& name : context.options.model_names) {
        json.Raw(DescribeModel(name, created, context));
      }
    });
  });
}

std::string DescribeTokenizer(const ApiContext& context) {
  if (!context.options.tokenizer_info) {
    throw NotFoundError("", "/tokenizer_info needs --enable-tokenizer-info-endpoint.");
  }
  const TokenizerConfig& config = context.chat.config();
  return WriteObject([&](JsonWriter& json) {
    json.Key("tokenizer_class").String(config.tokenizer_class);
    for (const auto& [role, spelling] : config.special_tokens) json.Key(role).String(spelling);
    const auto found = config.chat_templates.find("default");
    if (found != config.chat_templates.end()) json.Key("chat_template").String(found->second);
  });
}

ReplyText Tokenize(const Field& body, const ApiContext& context) {
  CheckModel(body, context);
  const bool chat = static_cast<bool>(body["messages"]);
  const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(!chat);
  const bool return_spellings = body["return_token_strs"].Bool().value_or(false);
  const Tokenizer& tokenizer = context.tokenizer();
  const auto tokens = std::make_shared<const std::vector<TokenId>>(
      chat ? tokenizer.Encode(context.chat.Render(ReadConversation(body)).content,
                              add_special_tokens)
           : tokenizer.EncodeRawPrompt(body["prompt"].RequiredString(), add_special_tokens));
  CheckTokenizeLimit(Count(*tokens), context);
  ReplyText reply = ReplyText::Object([&](JsonWriter& json) {
    json.Key("count").Int(Count(*tokens));
    json.Key("max_model_len").Int(context.limits.max_model_len);
    json.Key("tokens").Tokens(*tokens);
    json.Key("token_strs");
    if (!return_spellings) return json.Null();
    json.List(Count(*tokens), [&tokenizer, &ids = *tokens](int index, JsonWriter& item) {
      item.String(tokenizer.Spelling(ids[index]));
    });
  });
  reply.Keep(tokens, tokens->size() * sizeof(TokenId));
  return reply;
}

std::string Detokenize(const Field& body, const ApiContext& context) {
  CheckModel(body, context);
  const Field field = body["tokens"].Required();
  const std::vector<TokenId> tokens = field.Tokens();
  if (Count(tokens) > limit::kIdsToDecode) {
    field.Refuse("has {} ids; the limit is {}.", tokens.size(), limit::kIdsToDecode);
  }
  CheckTokenizeLimit(Count(tokens), context);
  const Vocabulary& vocabulary = context.vocabulary;
  std::int64_t bytes = 0;
  for (const TokenId token : tokens) {
    ValidateToken(token, std::max(context.limits.vocab_size, vocabulary.size()), "tokens");
    bytes += Count(vocabulary.Bytes(token));
  }
  if (bytes > limit::kTextBytes) {
    field.Refuse("stand for {} bytes of text; the limit is {}.", bytes, limit::kTextBytes);
  }
  return WriteObject([&](JsonWriter& json) {
    json.Key("prompt").String(context.tokenizer().Decode(tokens, /*skip_special_tokens=*/false));
  });
}

}  // namespace lockstep
