#pragma once

#include <string_view>
#include <vector>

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

// A stage that finds one markup in the content that it is given. It hands what it finds,
// and all the rest, to the next stage, which it borrows.
//
// A parser sees one byte at a time, so it cannot tell how the text was cut. It takes linear time.
// No text makes it fail.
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

  // Releases whatever was held back, because the output ends or a part of another kind comes next.
  virtual void Flush() = 0;

  // Whether the text so far ends inside reasoning.
  virtual bool reasoning() const { return false; }

  // The markers that the parser reads, which must reach it even if they are special tokens.
  virtual std::vector<std::string_view> markers() const { return {}; }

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

// Reads the text of one call, and puts out its parts.
class CallReader {
 public:
  virtual ~CallReader() = default;

  virtual CallStep Take(char byte) = 0;

  // Call this once, after the last byte. Returns whether the text was a call. If it was not, it has
  // been put out as content.
  virtual bool Finish() = 0;
};

// Whether `byte` can be part of a function's name where a markup writes that without escapes.
constexpr bool IsBareNameByte(char byte) {
  return static_cast<unsigned char>(byte) > ' ' &&
         std::string_view("<>\"'`{[").find(byte) == std::string_view::npos;
}

constexpr bool IsBlank(char byte) { return kBlanks.find(byte) != std::string_view::npos; }
constexpr bool IsBlank(std::string_view text) {
  return text.find_first_not_of(kBlanks) == std::string_view::npos;
}

}  // namespace lockstep
