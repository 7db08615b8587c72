#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/dialects/markup.h"
#include "protocol/parsers/json_text.h"
#include "protocol/parsers/marker_scanner.h"

// What the markups share in which a reply is a series of messages. Each is a header, a marker, a
// body and an end. The prompt has begun the first header with "<|start|>assistant".
namespace lockstep {

class SeparateMessageParser : public OutputParser {
 public:
  struct Markers {
    std::vector<std::string_view> headers;  // Each begins a header, or a part of one.
    std::string_view body;
    std::vector<std::string_view> ends;
    std::vector<std::string_view> others;  // These stand within a header.
    // If calls are markup for a later stage, the tag that ends them. Markers before it are text.
    std::string_view calls_end;
  };

  SeparateMessageParser(Markers markers, const OutputSyntax& syntax, PartSink& next);

  void Flush() final { TakeText(scanner_.Release()); }
  bool reasoning() const final { return state_ == State::kReasoning; }
  std::vector<std::string_view> markers() const final { return watched_; }

 protected:
  enum class Body {
    kReasoning,
    kContent,
    kAnswer,     // Content that may be JSON, in whose strings a marker is text.
    kArguments,  // The JSON of a call that ReadHeader has announced.
    kCalls,      // Markup for a later stage.
  };

  static constexpr std::string_view kRecipient = " to=";

  static std::string_view WordAfter(std::string_view label, std::string_view header);

  virtual Body ReadHeader(std::string_view header) = 0;

 private:
  enum class State {
    kOpening,
    kHeader,
    kReasoning,
    kContent,
    kBeforeAnswer,
    kJsonAnswer,
    kCalls,
    kBeforeCall,
    kCall,
    kAfterCall
  };

  void Take(char byte) final;
  // These three return false if `byte` is not theirs.
  bool TakeJsonAnswer(char byte);
  bool TakeCalls(char byte);
  bool TakeArguments(char byte);
  void TakeText(std::string_view text);
  void TakeMarker(std::string_view found);
  void BeginBody(Body body);

  Markers markers_;
  std::vector<std::string_view> watched_;
  bool gated_;  // A grammar waits for the end of the reasoning.
  State state_;
  MarkerScanner scanner_;
  JsonValueScanner json_;
  std::string header_;
  bool in_calls_ = false;  // A body of calls has had its first tag.
  bool had_reasoning_ = false;
  bool had_content_ = false;
};

// The stretches before an answer: `reasoning_header`, the reasoning up to `end`, and the start of
// the next header, or all of `answer_header` if only an answer can follow. The headers are forced,
// because a model that chose among their many spellings could avoid the marker that a gate waits
// for.
std::vector<ReasoningGate> MessageGates(std::string_view reasoning_header, std::string_view end,
                                        std::string_view answer_header, const GateOptions& options,
                                        const Tokenizer& tokenizer);

}  // namespace lockstep
