#include "protocol/openai/streaming_input.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/json.h"
#include "protocol/openai/completions.h"
#include "protocol/requests/prompt_encoding.h"

namespace lockstep {
namespace {

// These fields belong to the stream, and a chunk may only repeat them.
constexpr std::array kFixedFields{"stream", "stream_options", "cache_salt", "request_id"};

// These only adjust a constraint that another field gives.
bool IsConstraintOption(std::string_view name) {
  return name == "guided_whitespace_pattern" || name == "guided_decoding_backend";
}

bool IsAboutConstraint(std::string_view name) {
  return name == "response_format" || name == "structured_outputs" || name == "structural_tag" ||
         name.starts_with("guided_");
}

// A null takes a field back to the server's default. A constraint replaces one of any spelling.
Json Overlay(Json fields, const Json& chunk) {
  constexpr int kMaxFields = 256;  // Each field costs a linear search.
  if (Count(chunk) > kMaxFields) throw Error("A chunk may have at most {} fields.", kMaxFields);
  bool constrains = false;
  for (const auto& member : chunk.items()) {
    constrains |= IsAboutConstraint(member.key()) && !IsConstraintOption(member.key());
  }
  for (const auto& member : fields.items()) {
    if (constrains && IsAboutConstraint(member.key())) member.value() = nullptr;
  }
  for (const auto& [name, value] : chunk.items()) {
    if (name != "resumable" && std::ranges::count(kFixedFields, name) == 0) fields[name] = value;
  }
  return fields;
}

PreparedCompletion ReadSegmentFields(const Field& body, std::string_view request_id,
                                     const ApiContext& context) {
  PreparedCompletion fields =
      PrepareCompletion(ReadCompletionRequest(body, request_id, context), context);
  const auto refuse_if = [&](const char* name, bool asked, const char* why) {
    if (asked) body[name].Refuse("cannot be used with `resumable`, {}. Leave it out.", why);
  };
  refuse_if("n", fields.spec.n > 1, "which has one context");
  refuse_if("truncate_prompt_tokens", fields.spec.truncation.keep.has_value(),
            "which keeps all of its context");
  refuse_if("echo", body["echo"].Bool().value_or(false),
            "where it would repeat the context for each chunk");
  refuse_if("prompt_logprobs", fields.reply.prompt_logprobs.has_value(),
            "where it would compute the context again for each chunk");
  if (!fields.reply.stream) body["stream"].Refuse("must be true if `resumable` is.");
  return fields;
}

std::vector<TokenId> ReadOnePrompt(const Field& body, bool first, const GenerationSpec& spec,
                                   const ApiContext& context) {
  const Field prompt = body["prompt"].Required();
  if (prompt.is_string()) {
    const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(first);
    return EncodePrompt(*prompt.String(), add_special_tokens, spec, context);
  }
  if (!prompt.HoldsNumbers()) {
    prompt.Refuse("must be one string, or one list of token ids that is not empty.");
  }
  return prompt.Tokens();
}

InputChunk Assemble(Request request, PreparedCompletion fields) {
  GenerationSpec shown{.prompts = {request.prompt.tokens},
                       .options = {.sampling = {.seed = request.sampling.seed},
                                   .skip_special_tokens = request.skip_special_tokens}};
  shown.stream_interval = fields.spec.stream_interval;
  return {std::move(request), std::move(fields.start_grammar),
          SegmentStyle{std::move(fields.reply), std::move(shown)}};
}

std::int64_t BytesOfJson(const Json& value) {
  constexpr std::int64_t kBlockBytes = 64;  // A string's, list's or object's own, or a key's.
  std::int64_t bytes = sizeof(Json);
  if (value.is_string())
    return bytes + kBlockBytes + std::ssize(value.get_ref<const std::string&>());
  if (!value.is_structured()) return bytes;
  for (const auto& member : value.items()) {
    bytes += BytesOfJson(member.value());
    if (value.is_object()) bytes += kBlockBytes + std::ssize(member.key());
  }
  return bytes + kBlockBytes;
}

// A segment's events, after which the stream goes on.
class OpenEndedFormat final : public ReplyFormat {
 public:
  explicit OpenEndedFormat(ReplyFormat& format) : format_(format) {}

  ReplyText Whole(std::span<const ChoiceDelta> choices, const ReplyUsage& usage) override {
    return format_.Whole(choices, usage);
  }
  ReplyText StreamDelta(const ChoiceDelta& delta) override { return format_.StreamDelta(delta); }
  ReplyText StreamEnd(const ReplyUsage& /*usage*/) override { return {}; }
  ReplyText StreamError(const ApiError& error) override { return format_.StreamError(error); }

 private:
  ReplyFormat& format_;
};

}  // namespace

bool IsResumable(const Field& body) { return body["resumable"].Bool().value_or(false); }

Request MakeChunk(GenerationSpec spec, std::vector<TokenId> tokens, const ApiContext& context) {
  // The options are checked as if the context were empty. Tokens beyond the context's length could
  // never fit, so they are dropped.
  spec.prompts = {{tokens.begin(), tokens.begin() + std::min(Count(tokens), 1)}};
  if (spec.max_tokens) spec.fallback_max_tokens = std::exchange(spec.max_tokens, std::nullopt);
  Request chunk = MakeChoices(spec, context).front();
  const int kept = std::min(Count(tokens), context.limits.max_model_len);
  chunk.prompt.tokens.assign(tokens.begin(), tokens.begin() + kept);
  return chunk;
}

InputReader::InputReader(const Field& body, std::string_view request_id, const ApiContext& context,
                         InputChunk& first)
    : context_(context) {
  Json inherited = body.json();
  inherited.erase("resumable");
  const Field opening(inherited);
  PreparedCompletion fields = ReadSegmentFields(opening, request_id, context);
  fields.spec.prompts = {ReadOnePrompt(opening, /*first=*/true, fields.spec, context)};
  Request request = MakeChoices(fields.spec, context).front();
  first = Assemble(std::move(request), std::move(fields));

  id_ = first.style.options.id;
  created_ = first.style.options.created;
  inherited["seed"] = static_cast<std::int64_t>(first.request.sampling.seed);
  for (const char* own : {"prompt", "add_special_tokens", "prediction"}) inherited.erase(own);
  inherited_ = std::make_shared<const Json>(std::move(inherited));
}

std::int64_t InputReader::bytes() const { return BytesOfJson(*inherited_); }

InputMessage InputReader::Read(const Field& body) const {
  InputMessage message{.final = body["final"].Bool().value_or(false)};
  if (!body["prompt"]) {
    if (!message.final) body["prompt"].Refuse("is required, unless `final` is true.");
    return message;
  }
  for (const char* name : kFixedFields) {
    const Field opened = Field(*inherited_)[name];
    if (body[name] && (!opened || opened.json() != body[name].json())) {
      body[name].Refuse("is set when a resumable request opens, and cannot change. Leave it out.");
    }
  }

  const Json merged = Overlay(*inherited_, body.json());
  const Field fields_of_chunk(merged);
  PreparedCompletion fields = ReadSegmentFields(fields_of_chunk, id_, context_);
  fields.reply.id = id_;
  fields.reply.created = created_;
  // A chunk of any length is accepted. One that does not fit ends the request with `length`.
  const GenerationSpec any_length{
      .truncation = {.keep = context_.limits.max_model_len, .keep_first = true}};
  Request request = MakeChunk(
      fields.spec, ReadOnePrompt(fields_of_chunk, /*first=*/false, any_length, context_), context_);
  message.chunk = Assemble(std::move(request), std::move(fields));
  return message;
}

void SegmentedReply::Begin(SegmentStyle style) {
  style.options.segment = begun_++;
  format_ = CreateCompletionFormat(std::move(style.options), style.spec, context_);
  segment_.emplace(std::make_unique<OpenEndedFormat>(*format_), /*choices=*/1, /*n=*/1,
                   /*streamed=*/true);
  segment_->set_stream_interval(style.spec.stream_interval);
}

ReplyText SegmentedReply::Add(Update update) {
  if (update.finish) usage_.Add({.update = {.usage = update.usage}}, /*with_prompt=*/true);
  return segment_->Add(0, std::move(update));
}

}  // namespace lockstep
