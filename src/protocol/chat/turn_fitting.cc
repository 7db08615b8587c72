#include "protocol/chat/turn_fitting.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "protocol/chat/call_ids.h"

namespace lockstep {
namespace {

void AppendParagraph(const PromptText& paragraph, Turn& turn) {
  if (turn.parts.empty()) turn.parts.emplace_back();
  PromptText& last = turn.parts.back();
  last.Append(last.text.empty() ? "" : "\n\n").Append(paragraph);
}

void PrependParagraph(PromptText paragraph, Turn& turn) {
  if (turn.parts.empty()) return turn.parts.push_back(std::move(paragraph));
  paragraph.Append("\n\n").Append(turn.parts.front());
  turn.parts.front() = std::move(paragraph);
}

// The tags tell the model that neither the user nor a tool is speaking.
PromptText AsReminder(const Turn& instruction) {
  PromptText text;
  text.Append("<system-reminder>\n").Append(JoinParts(instruction.parts));
  text.Append("\n</system-reminder>");
  return text;
}

// A reminder joins a result rather than following it as a user's message, at which templates such
// as Qwen's would drop the reasoning of all earlier replies, and so change the prefix.
bool CanHoldReminder(const Turn& turn) { return turn.role == "user" || turn.role == "tool"; }

// Collects turns, and puts each instruction into the turn before it, or else the one after it.
class InstructionPlacer {
 public:
  explicit InstructionPlacer(bool has_system_role) : has_system_role_(has_system_role) {}

  void AddInstruction(Turn instruction) {
    if (opening_ && has_system_role_) {
      if (turns_.empty()) return turns_.push_back(std::move(instruction));
      return AppendParagraph(JoinParts(instruction.parts), turns_.back());
    }
    const PromptText text = opening_ ? JoinParts(instruction.parts) : AsReminder(instruction);
    if (!turns_.empty() && CanHoldReminder(turns_.back())) {
      return AppendParagraph(text, turns_.back());
    }
    if (!waiting_) waiting_ = Turn{.role = "user"};
    AppendParagraph(text, *waiting_);
  }

  void Add(Turn turn) {
    opening_ = false;
    if (std::optional<Turn> waiting = std::exchange(waiting_, std::nullopt)) {
      CanHoldReminder(turn) ? PrependParagraph(std::move(waiting->parts.front()), turn)
                            : turns_.push_back(std::move(*waiting));
    }
    turns_.push_back(std::move(turn));
  }

  std::vector<Turn> Finish() && {
    if (waiting_) turns_.push_back(std::move(*waiting_));
    return std::move(turns_);
  }

 private:
  bool has_system_role_;
  bool opening_ = true;  // There have been only instructions so far.
  std::vector<Turn> turns_;
  std::optional<Turn> waiting_;  // Instructions that the last turn could not hold.
};

bool IsEmptyReply(const Turn& turn) {
  const auto is_empty = [](const PromptText& part) { return part.text.empty(); };
  return !turn.fields.contains("tool_calls") && std::ranges::all_of(turn.parts, is_empty);
}

bool MustJoin(const Turn& earlier, const Turn& later, const TemplateDemands& demands) {
  if (earlier.role == "tool") return demands.reply_after_results && later.role == "user";
  return demands.alternation && earlier.role == later.role &&
         !earlier.fields.contains("tool_calls");
}

// Adds what a template that counts turns needs before `next`: a user's turn at the start of a
// history that was trimmed, and the results of calls that the user has interrupted.
void AddMissingTurns(const Turn& next, const TemplateDemands& demands, std::vector<Turn>& turns) {
  if (!demands.alternation) return;
  const bool opens = turns.empty() || (turns.size() == 1 && turns.front().role == "system");
  if (opens && (next.role == "assistant" || next.role == "tool")) {
    return turns.push_back({.role = "user", .parts = {PromptText()}});
  }
  if (opens || !demands.reply_after_results || next.role != "user") return;
  for (const Json& call : turns.back().fields.value("tool_calls", Json::array())) {
    Turn result = Turn::From({.role = "tool", .content = TextContent("[The call has no result.]")});
    result.fields["tool_call_id"] = call.value("id", Json(""));
    turns.push_back(std::move(result));
  }
}

void ShortenCallId(Json& id) { id = ShortCallId(id.is_string() ? id.get<std::string>() : ""); }

void ShortenCallIds(Turn& turn) {
  if (turn.role == "tool") ShortenCallId(turn.fields["tool_call_id"]);
  if (!turn.fields.contains("tool_calls")) return;
  for (Json& call : turn.fields["tool_calls"]) ShortenCallId(call["id"]);
}

}  // namespace

std::vector<Turn> FitInstructions(std::vector<Turn> turns, const TemplateDemands& demands,
                                  bool continues) {
  const auto instructs = [](const Turn& turn) {
    return turn.role == "system" || turn.role == "developer";
  };
  // As in vLLM, opening instructions are also joined if one of them has to change its role.
  const auto after_opening = std::ranges::find_if_not(turns, instructs);
  const bool joins_opening =
      demands.no_developer &&
      std::ranges::count(turns.begin(), after_opening, "developer", &Turn::role) > 0;
  InstructionPlacer placer(!demands.no_system);
  for (auto turn = turns.begin(); turn != turns.end(); ++turn) {
    if (demands.no_developer && turn->role == "developer") turn->role = "system";
    const bool moves = turn->role == "system" && !(continues && turn + 1 == turns.end()) &&
                       (demands.system_first || (joins_opening && turn < after_opening));
    moves ? placer.AddInstruction(std::move(*turn)) : placer.Add(std::move(*turn));
  }
  return std::move(placer).Finish();
}

std::vector<Turn> FitSequence(std::vector<Turn> turns, const TemplateDemands& demands) {
  std::vector<Turn> fitted;
  for (Turn& turn : turns) {
    if (demands.short_call_ids) ShortenCallIds(turn);
    if (turn.role == "assistant") {
      const bool needs_text = turn.fields.value("reasoning", "").empty()
                                  ? demands.no_empty_reply
                                  : demands.no_bare_reasoning;
      if (needs_text && !fitted.empty() && IsEmptyReply(turn)) continue;
      if (demands.reply_needs_part && turn.parts.empty()) turn.parts.emplace_back();
    }
    AddMissingTurns(turn, demands, fitted);
    if (fitted.empty() || !MustJoin(fitted.back(), turn, demands)) {
      fitted.push_back(std::move(turn));
      continue;
    }
    AppendParagraph(JoinParts(turn.parts), fitted.back());
    if (turn.role == "assistant") fitted.back().fields.update(turn.fields);
  }
  return fitted;
}

}  // namespace lockstep
