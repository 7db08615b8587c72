#include "protocol/parsers/output_reader.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace lockstep {
namespace {

bool EndsWithStopToken(const Update& update) {
  return update.finish && update.finish->reason == FinishReason::kStop &&
         !std::holds_alternative<std::string>(update.finish->stop_reason);
}

}  // namespace

OutputReader::OutputReader(OutputSyntax syntax, const Vocabulary& vocabulary,
                           bool skip_special_tokens)
    : parser_(std::move(syntax)),
      vocabulary_(vocabulary),
      detokenizer_(vocabulary, skip_special_tokens) {
  if (skip_special_tokens) skipped_markers_ = parser_.Markers();
}

OutputReader::Share OutputReader::ShareOf(TokenId token) {
  std::string text;
  detokenizer_.Append(token, text);
  const std::string_view bytes = vocabulary_.Bytes(token);
  const bool skipped =
      vocabulary_.IsSpecial(token) && std::ranges::count(skipped_markers_, bytes) > 0;
  return {text.size(), skipped ? bytes : ""};
}

std::vector<MessagePiece> OutputReader::Read(const Update& update) {
  for (const TokenRecord& record : update.tokens) waiting_.push_back(ShareOf(record.token));
  if (EndsWithStopToken(update) && !waiting_.empty()) waiting_.pop_back();

  text_ += update.text;
  std::string_view text = text_;
  for (; !waiting_.empty() && waiting_.front().bytes <= text.size(); waiting_.pop_front()) {
    const auto [bytes, marker] = waiting_.front();
    const bool was_reasoning = parser_.reasoning();
    parser_.Append(marker.empty() ? text.substr(0, bytes) : marker);
    text.remove_prefix(bytes);
    if (was_reasoning && parser_.reasoning()) ++reasoning_tokens_;
  }
  text_ = std::string(text);

  if (update.finish) {
    parser_.Append(text_);
    parser_.Finish();
  }
  return parser_.TakePieces();
}

}  // namespace lockstep
