#pragma once

#include <string_view>

#include "base/lines.h"

namespace lockstep {

// What a stretch of a model's output is. A call is its name, any stretches of arguments, and its
// end, which is missing if the call was cut off or broken.
enum class Part { kReasoning, kContent, kCallName, kArguments, kCallEnd };

class PartSink {
 public:
  virtual ~PartSink() = default;

  // A name comes whole. A kCallEnd has no text.
  virtual void Put(Part part, std::string_view text) = 0;
};

// A stage that finds one format's markup in the content that it is given. It hands what it finds,
// and all the rest, to the next stage, which it borrows.
//
// A parser sees one byte at a time, so it cannot tell how the text was cut. It never goes back over
// what it has held, so it takes linear time. No text makes it fail.
class OutputParser : public PartSink {
 public:
  explicit OutputParser(PartSink& next) : next_(next) {}

  void Put(Part part, std::string_view text) final {
    if (part == Part::kContent) {
      for (const char byte : text) Take(byte);
    } else {
      Flush();
      next_.Put(part, text);
    }
  }

  // The content ends here: releases whatever was held back.
  virtual void Flush() = 0;

  // Whether the text so far ends inside reasoning.
  virtual bool reasoning() const { return false; }

 protected:
  virtual void Take(char byte) = 0;

  PartSink& next() const { return next_; }
  void Emit(Part part, std::string_view text) const {
    if (!text.empty()) next_.Put(part, text);
  }

 private:
  PartSink& next_;
};

// What a reader of one call makes of a byte.
enum class CallStep {
  kMore,
  kLast,     // It ends the call.
  kForeign,  // It cannot belong to the call, which ends before it.
};

constexpr bool IsBlank(char byte) { return kBlanks.find(byte) != std::string_view::npos; }
constexpr bool IsBlank(std::string_view text) {
  return text.find_first_not_of(kBlanks) == std::string_view::npos;
}

}  // namespace lockstep
