#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/parsers/output_parser.h"
#include "protocol/parsers/output_syntax.h"

namespace lockstep {

struct MessagePiece {
  Part part = Part::kContent;  // Never kCallEnd.
  std::string text;
  int call = 0;  // The index of the call that a name or arguments belong to.

  bool operator==(const MessagePiece&) const = default;
};

// Splits one choice's text into reasoning, content and calls, as it arrives. However the text is
// cut, the pieces add up to the same; if it is cut between characters, so are they.
//
// Text is kept as the model wrote it, but content that is only blanks beside a call is dropped.
class MessageParser final : private PartSink {
 public:
  explicit MessageParser(OutputSyntax syntax);
  MessageParser(const MessageParser&) = delete;
  MessageParser& operator=(const MessageParser&) = delete;

  void Append(std::string_view text);
  void AppendReasoning(std::string_view text);  // No markup is looked for in this text.
  void Finish();

  // What has become certain since the last call, in order. Neighbours of one kind are joined.
  std::vector<MessagePiece> TakePieces();

  // Whether the text so far ends inside reasoning.
  bool reasoning() const { return !stages_.empty() && stages_.back()->reasoning(); }
  // Whether there are calls, and none is cut off or broken.
  bool calls_complete() const { return calls_ > 0 && calls_ended_ == calls_; }

  // The markers that it reads, which must reach it even if they are special tokens.
  std::vector<std::string_view> Markers() const;

 private:
  PartSink& first_stage();
  void Put(Part part, std::string_view text) override;
  void Keep(Part part, std::string_view text);

  OutputSyntax syntax_;
  std::vector<std::unique_ptr<OutputParser>> stages_;  // The text passes through the last first.

  std::vector<MessagePiece> pieces_;
  std::string blanks_;     // Content since the start or the last call, while it is all blank.
  bool in_prose_ = false;  // That content has had a visible character.
  std::string stand_in_;   // The reasoning, while it may have to stand in for the content.
  int calls_ = 0;
  int calls_ended_ = 0;
  bool dropping_calls_ = false;
};

}  // namespace lockstep
