// Targets for what a client sends, and for what a model says back.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <tuple>
#include <utility>

#include "base/check.h"
#include "base/json.h"
#include "base/lines.h"
#include "fuzz/targets.h"
#include "grammar/grammar_compiler.h"
#include "grammar/translation.h"
#include "protocol/dialects/registry.h"
#include "protocol/messages/messages.h"
#include "protocol/openai/chat_completions.h"
#include "protocol/openai/completions.h"
#include "protocol/openai/model_routes.h"
#include "protocol/openai/streaming_input.h"
#include "protocol/openai/token_generation.h"
#include "protocol/parsers/json_text.h"
#include "protocol/parsers/message_parser.h"
#include "protocol/requests/constraint_fields.h"
#include "protocol/responses/responses.h"
#include "support/environment.h"
#include "text/detokenizer.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace lockstep::fuzz {
namespace {

constexpr int kHeadSize = 520;
constexpr TokenId kEos{2};

// The tiny model's, with the families' markers.
const Tokenizer& MarkedTokenizer() {
  static const Tokenizer tokenizer = [] {
    Json file = ReadJsonFile(test::Fixture("models/llama/tokenizer.json"));
    for (int id = 500;
         const std::string_view text :
         {"<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>", "<|start|>",
          "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>", "<|return|>"}) {
      file["added_tokens"].push_back(
          {{"id", id++}, {"content", text}, {"special", text.starts_with("<|")}});
    }
    return Tokenizer(test::TempDir().Write("tokenizer.json", DumpJson(file)));
  }();
  return tokenizer;
}

const GrammarCompiler& Grammars() {
  // A request may be refused for the time that it takes. Here that would hide a finding.
  constexpr Seconds kForever{3600};
  static const GrammarCompiler compiler(
      MarkedTokenizer(), kHeadSize,
      {.cache_entries = 32, .timeout = kForever, .token_timeout = kForever});
  return compiler;
}

// Its template ignores tools and calls, so they are written into the messages.
TokenizerConfig PlainConfig() {
  return {.chat_templates = {
              {"default", "{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}"}}};
}

// All of a server but its model.
struct Server {
  explicit Server(const DialectOptions& dialect, const TokenizerConfig& config = PlainConfig())
      : chat(&MarkedTokenizer(), config, {.trust_request_template = true},
             dialect.tool_call_parser),
        context{.options = {.model_names = {"tiny"},
                            .enable_prompt_tokens_details = true,
                            .per_request_metrics = true,
                            .draft_metrics = DraftMetrics::kDetailed,
                            .draw_seed = [] { return 1; },
                            .dialect = dialect},
                .limits = {kHeadSize, 2048, {kEos}, /*takes_priorities=*/true},
                .optional_tokenizer = &MarkedTokenizer(),
                .vocabulary = MarkedTokenizer().vocabulary(),
                .chat = chat,
                .dialect = ChooseDialect(dialect, chat.call_markup()),
                .grammars = &Grammars()} {}

  ChatPrompter chat;
  ApiContext context;
};

const ApiContext& ContextFor(const Field& body) {
  static const std::array servers{
      Server({true, &HermesCalls(), &Qwen3Reasoning()}),
      Server({true, &QwenXmlCalls(), &DeepSeekR1Reasoning(),
              /*enable_in_reasoning=*/true, /*disable_any_whitespace=*/true}),
      Server({true, &LlamaJsonCalls()}),
      Server({}, {.model_type = "gpt_oss"}),
      Server({}),
      Server({true, &PythonicCalls(), &Qwen3Reasoning()})};
  return servers[static_cast<unsigned>(body["_server"].Int().value_or(0)) % servers.size()].context;
}

void CheckJson(std::string_view text) { CHECK(IsJson(text), "this is not JSON: {}", text); }

// A model may write a number that no double holds, which JSON allows and the library refuses.
void CheckJsonSyntax(std::string_view text) try {
  std::ignore = Json::parse(text);
} catch (const Json::exception& error) {
  constexpr int kNumberOverflow = 406;
  CHECK(error.id == kNumberOverflow, "this is not JSON: {}", text);
}

void CheckEvents(std::string_view events) {
  constexpr std::string_view kData = "data: ";
  while (!events.empty()) {
    const std::string_view line = TakeLine(events);
    if (line.empty() || line.starts_with("event: ") || line == "data: [DONE]") continue;
    CHECK(line.starts_with(kData), "this is no line of an event: {}", line);
    CheckJson(line.substr(kData.size()));
  }
}

// What an engine would report, a token at a time, if its model said `output`.
std::vector<Update> Say(std::string_view output, const Request& request) {
  const Tokenizer& tokenizer = MarkedTokenizer();
  std::vector<TokenId> tokens = tokenizer.Encode(output, false);
  const bool stops = tokens.size() % 2 == 0;
  if (stops) tokens.push_back(kEos);

  const TokenScores scores{-1, 2, {{TokenId{200}, -0.5F}, {TokenId{201}, -1e30F}}};
  Detokenizer detokenizer(tokenizer.vocabulary(), request.skip_special_tokens);
  std::vector<Update> updates(tokens.size());
  for (int i = 0; i < Count(tokens); ++i) {
    updates[i].tokens = {{tokens[i], request.logprobs ? std::optional(scores) : std::nullopt}};
    updates[i].usage = {Count(request.prompt.tokens), i + 1};
    if (!stops || i + 1 < Count(tokens)) detokenizer.Append(tokens[i], updates[i].text);
  }
  if (request.prompt_logprobs)
    updates[0].prompt_scores.assign(request.prompt.tokens.size() - 1, scores);
  updates.back().finish = Finish{stops ? FinishReason::kStop : FinishReason::kLength};
  return updates;
}

// Returns the end of the reply. Once a request has been accepted, nothing may throw.
// NOLINTNEXTLINE(bugprone-exception-escape)
std::string Answer(Generation& generation, std::string_view output) noexcept {
  constexpr int kMaxChoices = 4;
  ReplyBuilder& reply = generation.reply;
  std::string text;
  for (int choice = 0; choice < std::min(Count(generation.choices), kMaxChoices); ++choice) {
    for (Update& update : Say(output, generation.choices[choice])) {
      text = reply.Add(choice, std::move(update)).TakeAll();
      if (reply.streamed()) CheckEvents(text);
    }
  }
  if (reply.streamed()) {
    CheckEvents(reply.Fail({500, "It failed."}).TakeAll());
  } else if (reply.complete()) {
    CheckJson(text);
  }
  return text;
}

// NOLINTNEXTLINE(bugprone-exception-escape)
void AnswerSegment(InputChunk chunk, std::string_view output, SegmentedReply& reply) noexcept {
  reply.Begin(std::move(chunk.style));
  for (Update& update : Say(output, chunk.request)) {
    CheckEvents(reply.Add(std::move(update)).TakeAll());
  }
}

// "_chunk" is the input that follows.
void ServeResumable(const Field& body, std::string_view output, const ApiContext& context) {
  InputChunk first;
  const InputReader reader(body, "id", context, first);
  SegmentedReply reply(context);
  AnswerSegment(std::move(first), output, reply);
  InputMessage next = reader.Read(body["_chunk"].Required());
  if (next.chunk) AnswerSegment(std::move(*next.chunk), output, reply);
  CheckEvents(reply.End().TakeAll());
}

// A stored response is also continued.
void ServeResponses(const Field& body, std::string_view output, const ApiContext& context) {
  const auto store = std::make_shared<ResponseStore>(1 << 20);
  Generation generation = ReadResponses(body, "id", context, store).generation;
  generation.Constrain();
  const std::string response = Answer(generation, output);
  if (generation.reply.streamed() || body["store"].Bool() == false) return;
  const Json next = {{"input", "a"}, {"previous_response_id", ParseJson(response)["id"]}};
  ReadResponses(Field(next), "id", context, store);
}

void ServeBody(const Field& body) {
  const ApiContext& context = ContextFor(body);
  const std::string_view route = body["_route"].String().value_or("chat");
  const std::string_view output = body["_output"].String().value_or("Hé!");
  if (route == "tokenize") return CheckJson(Tokenize(body, context).TakeAll());
  if (route == "detokenize") return CheckJson(Detokenize(body, context));
  if (route == "count_tokens") return CheckJson(CountMessageTokens(body, context));
  if (route == "input_tokens") {
    ResponseStore store(0);
    return CheckJson(CountResponseTokens(body, context, store));
  }
  if (route == "responses") return ServeResponses(body, output, context);
  if (route == "completions" && IsResumable(body)) return ServeResumable(body, output, context);
  const auto read = route == "completions" ? ReadCompletion
                    : route == "messages"  ? ReadMessages
                    : route == "generate"  ? ReadTokenGeneration
                    : route == "batch"     ? ReadChatBatch
                                           : ReadChatCompletion;
  Generation generation = read(body, "id", context);
  generation.Constrain();
  Answer(generation, output);
}

// Whatever a mask allows must be accepted, and so must forced text.
void Follow(GrammarState& state, std::size_t seed) {
  constexpr int kSteps = 12;
  std::minstd_rand dice(seed);
  for (int step = 0; step < kSteps; ++step) {
    const std::unique_ptr<GrammarState> fork = state.Fork();
    for (const TokenId token : state.Forced(4)) fork->Accept(token);

    const std::shared_ptr<const TokenMask> mask = state.Mask();
    std::vector<TokenId> allowed;
    for (int id = 0; id < kHeadSize; ++id) {
      if (TokenId{id} != kEos && Contains(*mask, TokenId{id})) allowed.push_back(TokenId{id});
    }
    if (allowed.empty()) return;
    state.Accept(allowed[dice() % allowed.size()]);
  }
}

// The letter A stands for the first markup, B for the second, and so on. @ stands for none. The
// high bits of `second` reach the later markups of reasoning.
OutputSyntax ChooseSyntax(unsigned char first, unsigned char second, unsigned char options) {
  static const auto types = [] {
    auto made = std::make_shared<ParameterTypes>();
    made->Add("f", ParseJson(R"({"properties": {"any": {}}, "anyOf": [
        {"properties": {"n": {"type": "integer"}}},
        {"properties": {"n": {"type": "string"}}, "required": ["s"]}]})"));
    return made;
  }();
  const auto numbered = [](auto markups, std::size_t id) {
    id %= markups.size() + 1;
    return id == 0 ? nullptr : markups[id - 1];
  };
  std::vector<const CallMarkup*> markups = CallMarkups();
  markups.insert(markups.begin(), {&JsonListCalls(), &BareArgumentsCalls()});
  const CallMarkup* calls = numbered(markups, first % 64);
  const CallMarkup* other = numbered(markups, second % 64);
  return {.reasoning = numbered(ReasoningMarkups(), options % 4 + 4 * ((second / 64) ^ 1)),
          .starts_in_answer = (options & 4) != 0,
          .starts_in_reasoning = (first & 128) != 0,
          .include_reasoning = (options & 8) == 0,
          .reasoning_stands_in = (options & 128) != 0,
          .calls = calls,
          .other_calls = other == calls ? nullptr : other,
          .parallel_calls = (options & 16) == 0,
          .function = "f",
          .types = types,
          .call_openings = (options & 32) != 0 && calls != nullptr
                               ? calls->Openings(std::vector<Tool>{{.name = "f"}})
                               : std::vector<std::string>()};
}

struct Parsed {
  std::vector<MessagePiece> pieces;
  bool complete = false;

  bool operator==(const Parsed&) const = default;
};

// Parses `text` in chunks of the sizes that `cut` gives for what is left, and joins the pieces.
Parsed ParseOutput(const OutputSyntax& syntax, std::string_view text,
                   const std::function<std::size_t(std::string_view)>& cut) {
  MessageParser parser(syntax);
  Parsed parsed;
  bool whole_characters = true;
  const auto collect = [&] {
    for (MessagePiece& piece : parser.TakePieces()) {
      CHECK(!whole_characters || IsUtf8(piece.text), "a character was cut in {}", piece.text);
      std::vector<MessagePiece>& pieces = parsed.pieces;
      if (piece.part == Part::kCallName || pieces.empty() || pieces.back().part != piece.part) {
        pieces.push_back(std::move(piece));
      } else {
        pieces.back().text += piece.text;
      }
    }
  };
  while (!text.empty()) {
    const std::string_view chunk = text.substr(0, cut(text));
    text.remove_prefix(chunk.size());
    whole_characters = whole_characters && IsUtf8(chunk);
    parser.Append(chunk);
    collect();
  }
  parser.Finish();
  collect();
  parsed.complete = parser.calls_complete();
  return parsed;
}

}  // namespace

bool Requests(std::string_view input) try {
  ServeBody(Field(*ParseBody(input)));
  return true;
} catch (const Error& error) {
  CheckJson(ErrorBody(ToApiError(error), ErrorStyle::kOpenAi));
  CheckJson(ErrorBody(ToApiError(error), ErrorStyle::kAnthropic));
  return false;
}

bool Constraints(std::string_view input) {
  // The library would take most of the time over larger ones.
  constexpr std::size_t kMaxCompiledBytes = 6000;
  Constraint constraint;
  try {
    const std::optional<Constraint> given = ReadConstraint(Field(*ParseBody(input)), {});
    if (!given) return false;
    constraint = *given;
    // The compiler would make an Error of any exception.
    const std::string ebnf = grammar::Translate(constraint, MarkedTokenizer().vocabulary()).ebnf;
    if (ebnf.size() > kMaxCompiledBytes) return true;
  } catch (const Error&) {
    return false;
  }
  // What has been translated must compile.
  Follow(*Grammars().Start(constraint, {&kEos, 1}), std::hash<std::string_view>()(input));
  return true;
}

bool Calls(std::string_view input) {
  if (input.size() < 3) return false;
  const OutputSyntax syntax = ChooseSyntax(input[0], input[1], input[2]);
  const std::string_view text = input.substr(3);
  const Parsed whole = ParseOutput(syntax, text, [](std::string_view rest) { return rest.size(); });
  const Parsed bytes = ParseOutput(syntax, text, [](std::string_view) { return 1; });
  const Parsed characters = ParseOutput(syntax, text, [](std::string_view rest) {
    std::size_t size = 1 + rest.size() % 7;
    while (size < rest.size() && IsContinuationByte(rest[size])) ++size;
    return size;
  });
  CHECK(bytes == whole && characters == whole, "the result depends on where the text is cut");

  // Arguments in XML or Python become JSON of our own writing.
  const bool translated = (syntax.calls == &QwenXmlCalls() || syntax.calls == &PythonicCalls()) &&
                          syntax.other_calls == nullptr;
  for (const MessagePiece& piece : whole.pieces) {
    if (translated && whole.complete && piece.part == Part::kArguments && IsUtf8(text)) {
      CheckJsonSyntax(piece.text);
    }
  }
  return !whole.pieces.empty();
}

Seeds ListedSeeds(const char* target) {
  const Json all = ReadJsonFile("tests/fuzz/seeds.json");
  Seeds seeds;
  for (const Json& seed : all.at(target)) {
    seeds.push_back(seed.is_string() ? seed.get<std::string>() : DumpJson(seed));
  }
  return seeds;
}

Seeds RequestSeeds() { return ListedSeeds("requests"); }
Seeds ConstraintSeeds() { return ListedSeeds("constraints"); }
Seeds CallSeeds() { return ListedSeeds("calls"); }

}  // namespace lockstep::fuzz
