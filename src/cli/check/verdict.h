#pragma once

#include <string>
#include <string_view>

#include "cli/check/findings.h"

namespace lockstep::check {

struct Verdict {
  // "off", "lookup", or of a neural drafter "unknown", "broken", "weak" or "good". It rests on the
  // pinned pass alone, so it does not depend on how fast or busy the machine is.
  std::string_view rating;
  std::string text;  // One paragraph, with advice.
};

Verdict Judge(const Findings& findings);

}  // namespace lockstep::check
