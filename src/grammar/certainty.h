#pragma once

namespace lockstep::grammar {

// Validators disagree on some values: their regular expressions differ, and so do the keywords
// that their drafts know. What is written must be accepted by all of them, so a value must surely
// satisfy its schema, and must not even possibly satisfy a schema that is excluded.
enum class Certainty { kSurely, kPossibly };

constexpr Certainty Opposite(Certainty certainty) {
  return certainty == Certainty::kSurely ? Certainty::kPossibly : Certainty::kSurely;
}

}  // namespace lockstep::grammar
