#pragma once

#include <string>
#include <string_view>

#include "cli/check/findings.h"

namespace lockstep::check {

// The least evidence that a verdict on a drafter rests on.
inline constexpr int kDraftsToJudge = 50;
inline constexpr int kTokensToJudge = 128;
// Runs this short cannot tell a smaller change of speed from noise.
inline constexpr double kGain = 1.05;

// Whether a drafter that gives `speed_up` is measurably faster than plain decoding, and than the
// lookups that come for free.
bool Pays(double speed_up, double speed_up_of_lookups);

// What a verdict begins with if any reply failed or differed.
inline constexpr std::string_view kDoNotServe =
    "Replies failed or differed, which no drafter can cause: the fault is in Lockstep, the "
    "checkpoint or this machine. Do not serve with these flags, and report this output. ";

struct Verdict {
  // "off", "lookup", or of a neural drafter "unknown", "broken", "weak", "slow" or "good". The last
  // two guess equally well, and only their measured speed tells them apart.
  std::string_view rating;
  std::string text;  // One paragraph, with advice.
};

Verdict Judge(const Findings& findings);

}  // namespace lockstep::check
