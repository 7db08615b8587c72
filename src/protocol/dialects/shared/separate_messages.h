#pragma once

#include <memory>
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
    // If calls have a markup of their own, the tag that ends them. Markers before it are text.
    std::string_view calls_end;
  };

  // If `calls` is set, it is the stage that reads each Body::kCalls, and it sees no other message.
  SeparateMessageParser(Markers markers, const OutputSyntax& syntax, PartSink& next,
                        std::unique_ptr<OutputParser> calls = nullptr);

  void Flush() final;
  bool reasoning() const final { return state_ == State::kReasoning; }
  std::vector<std::string_view> markers() const final;

 protected:
  enum class Body {
    kReasoning,
    kContent,
    kAnswer,     // Content that may be JSON, in whose strings a marker is text.
    kArguments,  // The JSON of a call that ReadHeader has announced.
    kCalls,      // A message to a tool, which holds the markup of calls.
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
  Body ReadHeaderInReasoning();
  void PutContent(std::string_view text);

  Markers markers_;
  std::vector<std::string_view> watched_;
  std::unique_ptr<OutputParser> calls_;
  bool gated_;  // A grammar waits for the end of the reasoning.
  State state_;
  MarkerScanner scanner_;
  JsonValueScanner json_;
  std::string header_;     // Or the reasoning, if a header may follow that without its end.
  bool to_tool_ = false;   // The body goes to `calls_`.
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
