#include "protocol/openai/token_generation.h"

#include <memory>
#include <optional>
#include <utility>

#include "base/json.h"
#include "protocol/chat/output_rules.h"
#include "protocol/openai/openai_format.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/constraint_fields.h"

namespace lockstep {
namespace {

class TokenFormat final : public OpenAiFormat {
 public:
  TokenFormat(OpenAiReplyOptions options, bool with_text, const GenerationSpec& spec,
              const ApiContext& context)
      : OpenAiFormat("generation", std::move(options), spec, context), with_text_(with_text) {}

 private:
  void WriteHeading(JsonWriter& json) const override {
    json.Key("request_id").String(options().id);
    json.Key("output_mode").String(with_text_ ? "text" : "tokens");
  }

  void WriteOpening(const ChoiceDelta& first, JsonWriter& json) const override {
    WritePromptData(first, json);
  }

  void WriteContent(const ChoiceDelta& delta, JsonWriter& json) override {
    if (with_text_) json.Key("text").String(delta.update.text);
    json.Key("logprobs");
    if (!options().logprobs) return json.Null();
    json.Object([&] {
      json.Key("content");
      with_text_ ? logprob_writer().WriteChatListed(delta.update.tokens, json)
                 : LogprobWriter::WriteRanked(delta.update.tokens, json);
    });
  }

  bool HasContent(const ChoiceDelta& delta) const override { return !delta.update.tokens.empty(); }

  bool with_text_;
};

bool ReadTextMode(const Field& mode) {
  const std::string_view name = mode.String().value_or("tokens");
  if (name != "tokens" && name != "text") {
    mode.Refuse(R"(must be "tokens" or "text". For a parsed message, use /v1/chat/completions.)");
  }
  return name == "text";
}

void RefuseUnsupportedTokenFields(const Field& body, const Field& params) {
  for (const Field& field : {body["features"], body["content_parts"],
                             params["prompt_logprob_token_ids"], params["logprob_token_ids"],
                             params["trace_decode_token_ids"], params["thinking_token_budget"]}) {
    if (field && !field.json().empty()) field.Refuse("is not supported here. Leave it out.");
  }
}

// Trainers rely on sampling from the model's own distribution, so as in vLLM, the defaults of its
// generation_config.json do not apply on this route.
void DefaultToPlainSampling(SamplingFields& fields) {
  fields.temperature = fields.temperature.value_or(1);
  fields.top_p = fields.top_p.value_or(1);
  fields.top_k = fields.top_k.value_or(0);
  fields.min_p = fields.min_p.value_or(0);
  fields.repetition_penalty = fields.repetition_penalty.value_or(1);
  fields.presence_penalty = fields.presence_penalty.value_or(0);
  fields.frequency_penalty = fields.frequency_penalty.value_or(0);
}

}  // namespace

Generation ReadTokenGeneration(const Field& body, std::string_view request_id,
                               const ApiContext& context) {
  CheckModel(body, context);
  const Field params = body["sampling_params"].Required();
  RefuseUnsupportedTokenFields(body, params);
  const bool with_text = ReadTextMode(body["output_mode"]);

  OpenAiReplyOptions options = ReadEnvelopeOptions(body, "generate-tokens-", request_id, context);
  options.return_output_ids = true;
  options.logprobs = ReadLogprobCount(params["logprobs"], context);
  options.prompt_logprobs = ReadLogprobCount(params["prompt_logprobs"], context);

  SamplingFields sampling = ReadOpenAiSampling(params, context);
  DefaultToPlainSampling(sampling);
  sampling.max_tokens = params["max_tokens"].Int();
  sampling.logprobs = options.logprobs;
  sampling.prompt_logprobs = options.prompt_logprobs;
  if (const Field salt = body["cache_salt"]) sampling.cache_salt = salt.ShortText();
  sampling.priority = body["priority"].Int64().value_or(sampling.priority);
  GenerationSpec spec = ResolveSampling(std::move(sampling), context);

  GrammarStarter start_grammar;
  const Field reasoning_ended = body["reasoning_ended"];
  const bool reasons = !reasoning_ended.Bool().value_or(true);
  if (std::optional<Constraint> constraint = ReadConstraint(params, context.options.dialect)) {
    if (reasons) {
      reasoning_ended.Refuse(
          "cannot be false, since a constraint binds from the first token here. Use "
          "/v1/chat/completions.");
    }
    start_grammar = BindText(std::move(*constraint), spec, context);
  }

  const Field prompt = body["token_ids"].Required();
  spec.prompts.push_back(prompt.Tokens());
  if (spec.prompts.front().empty()) prompt.Refuse("must not be empty.");
  Choices choices = MakeChoices(spec, context);
  const bool stream = options.stream;
  ReplyBuilder reply(std::make_unique<TokenFormat>(std::move(options), with_text, spec, context),
                     Count(choices), spec.n, stream);
  reply.set_stream_interval(spec.stream_interval);
  return {std::move(choices), std::move(reply), std::move(start_grammar)};
}

}  // namespace lockstep
