#include "cli/check/verdict.h"

#include <fmt/core.h>

namespace lockstep::check {
namespace {

constexpr int kDraftsToJudge = 24;
// Rates of acceptance of a draft's first token. Random weights get about none right, and published
// drafters over half.
constexpr double kBrokenBelow = 0.1;
constexpr double kWeakBelow = 0.4;
// Runs this short cannot tell a smaller change from noise.
constexpr double kGain = 1.05;
constexpr double kLoss = 0.9;

Verdict JudgeLookups(const Findings& findings) {
  std::string text =
      "There is no neural drafter, so drafts are looked up in earlier text, which helps where a "
      "reply repeats its prompt or itself. ";
  const DraftTally& drafts = findings.pinned.drafts;
  text += drafts.first().drafted == 0
              ? "No reply here did."
              : fmt::format("A step with a match yielded {:.2f} tokens.", drafts.mean_length());
  return {"lookup", text + R"( For free-form text, try --speculative-config '{"method": "self"}', )"
                           "or a drafter that was trained for this model."};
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
  if (first.rate() < kWeakBelow) {
    return rate("weak",
                " It may have been trained for another fine-tune, chat template or thinking mode, "
                "or on another kind of text. Try it on your own traffic with --prompts.");
  }
  return rate("good", "");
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

Verdict Judge(const Findings& findings) {
  Verdict verdict{"off", "Speculation is off, so only batching and the cache were checked."};
  if (findings.speculates) {
    verdict = findings.drafter.empty() ? JudgeLookups(findings) : JudgeDrafter(findings);
    verdict.text += JudgeSpeed(findings);
  }
  if (!findings.differences.empty()) {
    verdict.text.insert(0,
                        "Replies failed or differed, which no drafter can cause: the fault is in "
                        "Lockstep, the checkpoint or this machine. Do not serve with these flags, "
                        "and report this output. ");
  }
  return verdict;
}

}  // namespace lockstep::check
