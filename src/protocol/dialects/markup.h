#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/constraint.h"
#include "protocol/chat/tool_use.h"
#include "protocol/parsers/output_parser.h"
#include "protocol/parsers/output_syntax.h"
#include "text/prompt_text.h"

// A markup is the way in which a model sets its tool calls or its reasoning apart from its answer.
// Each family has one file in this folder, which holds all that is known of it, and registry.h
// lists them. Markups are immutable singletons, so any thread may use one and its address
// identifies it.
namespace lockstep {

class Tokenizer;

struct MarkupInfo {
  // The number that system_fingerprint holds for the markup, so it must never change. It counts
  // from 1, separately for calls and for reasoning.
  int id = 0;
  // The names of vLLM's parsers for the markup. Messages use the first.
  std::vector<std::string_view> names;
  // Tags that a user's text must not produce as tokens, even if the chat template never spells
  // them.
  std::vector<std::string_view> guarded_tags;
  // Markups of one family are variants, between which the model decides and not the flag. A variant
  // is chosen if the template shows it, or else if the vocabulary has its `token`.
  std::string_view family;
  std::string_view token;
  // A template that writes no call still suggests this markup if its source has all of these.
  std::vector<std::string_view> hints;
};

class Markup {
 public:
  explicit Markup(MarkupInfo info) : info_(std::move(info)) {}
  Markup(const Markup&) = delete;
  Markup& operator=(const Markup&) = delete;
  virtual ~Markup() = default;

  const MarkupInfo& info() const { return info_; }

  // Makes the stage that finds this markup in one output. It borrows `syntax` and `next`. Returns
  // null if there is nothing to find, or if the stage of another markup in `syntax` finds it.
  virtual std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& syntax,
                                                   PartSink& next) const = 0;

 private:
  MarkupInfo info_;
};

// The id of `markup`, or 0 if it is null.
inline int MarkupId(const Markup* markup) { return markup == nullptr ? 0 : markup->info().id; }

// What a grammar must let the model call.
struct AllowedCalls {
  std::span<const Tool> tools;  // At least one.
  bool forced = false;          // The answer is calls alone. Otherwise it need not have any.
  bool parallel = true;         // There may be more than one call.
};

// A call in an earlier turn of a conversation.
struct PastCall {
  // {"name": NAME, ARGUMENTS_KEY: ARGUMENTS} on one line.
  std::string ToJson(const char* arguments_key) const;

  std::string_view name;
  const Json& arguments;
};

// What a chat template makes of a call of `probe_call1` whose argument `a` is "probe_value1".
class ShownCall {
 public:
  explicit ShownCall(std::string_view prompt);

  // Whether the prompt holds `text`, once its own spaces and newlines are removed.
  bool Has(std::string_view text) const { return bare_.find(text) != std::string::npos; }
  bool HasExactly(std::string_view text) const { return prompt_.find(text) != std::string::npos; }

 private:
  std::string prompt_;
  std::string bare_;
};

// The text that stands around and between the calls of one message.
struct CallList {
  std::string_view open;
  std::string_view separator = "\n";
  std::string_view close;
};

class CallMarkup : public Markup {
 public:
  explicit CallMarkup(MarkupInfo info, CallList list = {}) : Markup(std::move(info)), list_(list) {}

  // Whether a chat template writes this markup.
  virtual bool IsShownIn(const ShownCall& prompt) const = 0;

  // The grammar of an answer, as the format of a structural tag: see shared/structural_tag.h. The
  // parser must read each text that it allows as complete calls. Throws RequestError.
  virtual std::string Grammar(const AllowedCalls& allowed) const = 0;

  // The texts with which Grammar() can begin forced calls of `tools`. They tell a call from an
  // answer in JSON. By default there is only the opening tag.
  virtual std::vector<std::string> Openings(std::span<const Tool> tools) const;

  // The grammar of either the `allowed` calls, which are forced ones, or an answer that fits
  // `schema`, which is JSON text. No such answer may begin with one of the Openings().
  virtual std::string CallsOrAnswer(const AllowedCalls& allowed, std::string_view schema) const;

  // The tag that opens a call anywhere in an answer. Without one, calls stand only at its start.
  virtual std::string_view opening_tag() const { return {}; }

  // The tag that ends calls. It reaches the parser even if it is the token that stops the reply.
  virtual std::string_view closing_tag() const { return {}; }

  // The id of a new call, if the model expects ids of a certain form. `earlier` counts the
  // conversation's calls before it.
  virtual std::optional<std::string> NewCallId(std::string_view /*name*/, int /*earlier*/) const {
    return std::nullopt;
  }

  // Set if the model reads a function's name from its call's id. It begins each id, and
  // NewCallId() replaces any other in a prompt.
  virtual std::string_view id_prefix() const { return {}; }

  // The markup of reasoning that these calls cannot be read without, if there is one.
  virtual const ReasoningMarkup* reasoning() const { return nullptr; }

  // These two write into a prompt what a chat template leaves out. `tools` is a request's list.
  PromptText WriteCalls(std::span<const PastCall> calls) const;
  virtual PromptText WriteTools(const Json& tools) const;

 protected:
  virtual void WriteCall(const PastCall& call, PromptText& out) const = 0;

  const CallList& list() const { return list_; }

 private:
  CallList list_;
};

// What a prompt tells about the start of its reply.
struct ReplyOpening {
  const PromptText& prompt;
  bool continues = false;  // The prompt ends inside the message that the reply goes on with.
  bool thinking = true;    // The request did not turn reasoning off by `enable_thinking`.
  // Whether `thinking` or `enable_thinking` is true, if the request sets either.
  std::optional<bool> asks_to_think;
};

// What comes before an answer that a grammar binds, or that follows a budget of reasoning.
struct GateOptions {
  bool reasons = true;      // The model reasons first. Only separate messages leave this open.
  int budget = -1;          // The most tokens of reasoning, or negative for no limit.
  bool binds_text = false;  // A constraint binds the answer, which therefore is not a call.
};

class ReasoningMarkup : public Markup {
 public:
  using Markup::Markup;

  // Whether the prompt leaves the reply no room for reasoning.
  virtual bool StartsInAnswer(const ReplyOpening& opening) const = 0;

  // Whether the prompt ends inside reasoning, so that the reply need not open it.
  virtual bool IsOpenedBy(const ReplyOpening& /*opening*/) const { return false; }

  // Whether `force_nonempty_content` makes the reasoning stand in for a missing answer.
  virtual bool can_stand_in() const { return false; }

  // The reasoning that the prompt has begun and the reply goes on with. The reply must not start
  // in its answer.
  virtual std::string_view BegunIn(const ReplyOpening& /*opening*/) const { return {}; }

  // Whether a client's regular expression, grammar or choice seems to spell the markup itself.
  virtual bool IsSpeltIn(std::string_view constraint) const = 0;

  // The tag of a call that ends reasoning in this output, or else nothing.
  virtual std::string_view ImplicitEnd(const OutputSyntax& /*syntax*/) const { return {}; }

  // The stretches of output before the answer, in order. They must end where the parser's do.
  virtual std::vector<ReasoningGate> Gates(const GateOptions& options, const OutputSyntax& syntax,
                                           const Tokenizer& tokenizer) const = 0;

  // The white space that models put between their reasoning and a call, which a grammar allows.
  virtual std::string_view padding() const { return {}; }

  // Markers that end a reply, whether or not the model's config lists them as stop tokens.
  virtual std::vector<std::string_view> stop_markers() const { return {}; }

  // Set for a markup in which reasoning, the answer and each call are separate messages with
  // headers. It is the markup of those calls, whose reasoning() is this one.
  virtual const CallMarkup* calls() const { return nullptr; }
};

}  // namespace lockstep
