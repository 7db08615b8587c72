#include "cli/check/tuning.h"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "base/check.h"
#include "cli/check/verdict.h"

namespace lockstep::check {
namespace {

// The server pauses a drafter that costs more than it gains. A gain beside so few drafts is noise.
bool HasDraftedEnough(const Contender& contender) {
  if (contender.method.empty()) return true;
  const auto& drafts = contender.trial.pass.drafts.drafts_by_method;
  const auto own = drafts.find(contender.method);
  return own != drafts.end() && own->second >= kDraftsToJudge;
}

bool Qualifies(const Contender& contender, const Contender& lookups) {
  return contender.error.empty() && HasDraftedEnough(contender) &&
         Pays(contender.speed_up(), lookups.speed_up());
}

// Noise should change nobody's launch line, so the user's own choice wins a tie, and else the
// default does.
const Contender& Best(const Tuning& tuning, const Contender& lookups) {
  const Contender* fastest = &lookups;
  for (const Contender& each : tuning.contenders) {
    if (Qualifies(each, lookups) && each.speed_up() > fastest->speed_up()) fastest = &each;
  }
  for (const auto preferred : {&Contender::is_given, &Contender::is_default}) {
    for (const Contender& each : tuning.contenders) {
      const bool ties = kGain * each.speed_up() > fastest->speed_up();
      if (each.*preferred && ties && Qualifies(each, lookups)) return each;
    }
  }
  return *fastest;
}

std::string Praise(const Tuning& tuning, const Contender& best, const Contender& lookups) {
  const std::string load = tuning.concurrency == 1
                               ? "one request at a time"
                               : fmt::format("{} requests at once", tuning.concurrency);
  if (&best == &lookups) {
    return fmt::format(
        "With {}, no drafter beats the lookups alone, which give {:.2f} times the plain speed.",
        load, best.speed_up());
  }
  return fmt::format(
      "With {}, use {}: it gives {:.2f} times the plain speed, and the lookups alone {:.2f}.", load,
      best.name, best.speed_up(), lookups.speed_up());
}

std::string AdviseOn(const Contender& other, const Contender& lookups) {
  if (other.is_lookups || !other.error.empty()) return "";
  if (!HasDraftedEnough(other) && Pays(other.speed_up(), lookups.speed_up())) {
    return fmt::format(
        " There were too few drafts to judge {}: raise --max-tokens, or give more --prompts.",
        other.name);
  }
  if (!other.is_given) return "";
  return fmt::format(" Remove {} from your launch line: it gives {:.2f} times{}.", other.name,
                     other.speed_up(),
                     Qualifies(other, lookups) ? "" : ", which is no gain over the lookups");
}

}  // namespace

Acceptance Contender::acceptance() const {
  Acceptance sum;
  for (const auto& [drafted_by, tokens] : trial.pass.drafts.by_method) {
    if (!method.empty() && drafted_by != method) continue;
    sum.drafted += tokens.drafted;
    sum.accepted += tokens.accepted;
  }
  return sum;
}

std::vector<Difference> Tuning::differences() const {
  std::vector<Difference> all;
  for (const Contender& each : contenders) {
    std::ranges::copy(each.trial.differences, std::back_inserter(all));
  }
  return all;
}

Recommendation Recommend(const Tuning& tuning) {
  if (!tuning.differences().empty())
    return {.text = std::string(kDoNotServe) + "No drafter is recommended."};
  const auto lookups = std::ranges::find_if(tuning.contenders, &Contender::is_lookups);
  CHECK(lookups != tuning.contenders.end(), "the lookups were not tried");
  if (const std::int64_t tokens = lookups->trial.pass.timing.tokens; tokens < kTokensToJudge) {
    return {.text = fmt::format("Only {} tokens were timed, too few to choose by. Raise "
                                "--max-tokens, or give more --prompts.",
                                tokens)};
  }
  const Contender& best = Best(tuning, *lookups);
  std::string text = Praise(tuning, best, *lookups);
  if (best.is_default) text += " The server makes that choice by itself.";
  for (const Contender& each : tuning.contenders) {
    if (&each != &best) text += AdviseOn(each, *lookups);
  }
  if (!best.is_given && !tuning.config_origin.empty()) {
    text += fmt::format(" Take the settings for speculation out of {}.", tuning.config_origin);
  }
  if (!tuning.not_tried.empty()) {
    text += fmt::format(
        " Not in the cache, and so not tried: {}. To try one, add --spec-model and its name.",
        fmt::join(tuning.not_tried, ", "));
  }
  return {&best, text};
}

}  // namespace lockstep::check
