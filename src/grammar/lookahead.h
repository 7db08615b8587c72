#pragma once

#include <string>

#include <xgrammar/matcher.h>

namespace lockstep::grammar {

// Steps a matcher ahead, and takes the steps back when it is destroyed.
class Lookahead {
 public:
  explicit Lookahead(xgrammar::GrammarMatcher& matcher) : matcher_(matcher) {}
  ~Lookahead() {
    if (steps_ > 0) matcher_.Rollback(steps_);
  }
  Lookahead(const Lookahead&) = delete;
  Lookahead& operator=(const Lookahead&) = delete;

  bool Advance(const std::string& bytes) {
    if (bytes.empty()) return true;
    const bool accepted = matcher_.AcceptString(bytes);
    steps_ += static_cast<int>(accepted);
    return accepted;
  }

 private:
  xgrammar::GrammarMatcher& matcher_;
  int steps_ = 0;
};

}  // namespace lockstep::grammar
