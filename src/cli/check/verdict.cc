#include "cli/check/verdict.h"

#include <algorithm>

#include <fmt/core.h>

namespace lockstep::check {
namespace {

// Rates of acceptance of a draft's first token. Random weights get about none right, and published
// drafters over half.
constexpr double kBrokenBelow = 0.1;
constexpr double kWeakBelow = 0.4;
constexpr double kLoss = 0.9;  // A smaller loss may be noise.

Verdict JudgeLookups(const Findings& findings) {
  std::string text =
      "There is no neural drafter, so drafts are looked up in earlier text, which helps where a "
      "reply repeats its prompt or itself. ";
  const DraftTally& drafts = findings.pinned.drafts;
  text += drafts.first().drafted == 0
              ? "No reply here did."
              : fmt::format("A step with a match yielded {:.2f} tokens.", drafts.mean_length());
  return {"lookup", text + " To look for a drafter that helps with free-form text, add --tune."};
}

Verdict JudgeDrafter(const Findings& findings) {
  const Acceptance first = findings.pinned.drafts.first();
  if (first.drafted < kDraftsToJudge) {
    return {"unknown", fmt::format("The {} drafter made only {} drafts, too few to judge it. Raise "
                                   "--max-tokens, or give more --prompts.",
                                   findings.drafter, first.drafted)};
  }
  const auto rate = [&](std::string_view rating, std::string_view advice) {
    return Verdict{rating, fmt::format("The {} drafter is {}: {:.0f}% of {} drafts began with the "
                                       "right token, and a step yielded {:.2f} tokens.{}",
                                       findings.drafter, rating, 100 * first.rate(), first.drafted,
                                       findings.pinned.drafts.mean_length(), advice)};
  };
  if (first.rate() < kBrokenBelow) {
    return rate("broken",
                " Check that it was trained for this very model, that \"method\" is the one it was "
                "trained with, and that its config names the right layers of the target. Until "
                "then it only takes memory, so leave it out.");
  }
  if (findings.alone.timing.tokens < kTokensToJudge) {
    return {"unknown", fmt::format("Only {} tokens were timed, too few to judge the {} drafter. "
                                   "Raise --max-tokens, or give more --prompts.",
                                   findings.alone.timing.tokens, findings.drafter)};
  }
  const double lookups = findings.lookups.timing.speed_up();
  const bool pays = Pays(findings.alone.timing.speed_up(), lookups);
  const std::string removal =
      pays
          ? ""
          : fmt::format(
                " It does not pay here, where the lookups alone give {:.2f} times the plain speed. "
                "Remove it, with --spec-method ngram, or add --tune to look for a better one.",
                lookups);
  if (first.rate() < kWeakBelow) {
    return rate("weak",
                " It may have been trained for another fine-tune, chat template or thinking mode, "
                "or on another kind of text. Try it on your own traffic with --prompts." +
                    removal);
  }
  return rate(pays && findings.loaded.timing.speed_up() >= kLoss ? "good" : "slow", removal);
}

std::string JudgeSpeed(const Findings& findings) {
  const double alone = findings.alone.timing.speed_up();
  const double loaded = findings.loaded.timing.speed_up();
  std::string figures = fmt::format(
      " As configured, decoding ran at {:.2f} times the plain speed alone, and {:.2f} "
      "times under load.",
      alone, loaded);
  if (alone < kLoss || loaded < kLoss) {
    return figures +
           (findings.adaptive
                ? " An adaptive length should lose next to nothing, so measure again on "
                  "a quiet machine, with a higher --max-tokens."
                : " Remove \"adaptive\": false, and the server drafts only where it pays.");
  }
  if (alone < kGain && loaded < kGain) return figures + " That is no measurable gain.";
  return figures;
}

}  // namespace

bool Pays(double speed_up, double speed_up_of_lookups) {
  return speed_up >= kGain * std::max(1.0, speed_up_of_lookups);
}

Verdict Judge(const Findings& findings) {
  Verdict verdict{"off", "Speculation is off, so only batching and the cache were checked."};
  if (findings.speculates) {
    verdict = findings.drafter.empty() ? JudgeLookups(findings) : JudgeDrafter(findings);
    verdict.text += JudgeSpeed(findings);
  }
  if (!findings.differences.empty()) verdict.text.insert(0, kDoNotServe);
  return verdict;
}

}  // namespace lockstep::check
