#include "protocol/parsers/output_reader.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "protocol/dialects/markup.h"

namespace lockstep {
namespace {

bool EndsWithStopToken(const Update& update) {
  return update.finish && update.finish->reason == FinishReason::kStop &&
         !std::holds_alternative<std::string>(update.finish->stop_reason);
}

}  // namespace

OutputReader::OutputReader(OutputSyntax syntax, const Vocabulary& vocabulary,
                           bool skip_special_tokens)
    : vocabulary_(vocabulary),
      skip_special_tokens_(skip_special_tokens),
      reasoning_ends_by_token_(syntax.reasoning_ends_by_token),
      closing_tag_(syntax.calls != nullptr ? syntax.calls->closing_tag() : ""),
      detokenizer_(vocabulary, skip_special_tokens),
      parser_(std::move(syntax)),
      markers_(parser_.Markers()) {}

void OutputReader::Feed(TokenId token, std::string_view text) {
  const std::string_view spelling = vocabulary_.Bytes(token);
  const bool is_marker = std::ranges::count(markers_, spelling) > 0;
  const bool was_reasoning = parser_.reasoning();
  const auto holds_token = [&](std::string_view marker) {
    return marker.find(spelling) != std::string_view::npos;
  };
  if (skip_special_tokens_ && vocabulary_.IsSpecial(token) && !spelling.empty() &&
      std::ranges::any_of(markers_, holds_token)) {
    parser_.Append(spelling);
  } else if (!is_marker && was_reasoning && reasoning_ends_by_token_) {
    parser_.AppendReasoning(text);
  } else {
    parser_.Append(text);
  }
  if (was_reasoning && parser_.reasoning()) ++reasoning_tokens_;
}

std::vector<MessagePiece> OutputReader::Read(const Update& update) {
  for (const TokenRecord& record : update.tokens) {
    std::string added;
    detokenizer_.Append(record.token, added);
    waiting_.push_back({record.token, added.size()});
  }
  bool stops_at_closing_tag = false;
  if (EndsWithStopToken(update) && !waiting_.empty()) {
    stops_at_closing_tag = vocabulary_.Bytes(waiting_.back().token) == closing_tag_;
    waiting_.pop_back();
  }

  text_ += update.text;
  std::string_view text = text_;
  for (; !waiting_.empty() && waiting_.front().bytes <= text.size(); waiting_.pop_front()) {
    const auto [token, bytes] = waiting_.front();
    Feed(token, text.substr(0, bytes));
    text.remove_prefix(bytes);
  }
  text_ = std::string(text);

  if (update.finish) {
    parser_.Append(text_.empty() && stops_at_closing_tag ? closing_tag_ : text_);
    parser_.Finish();
  }
  return parser_.TakePieces();
}

}  // namespace lockstep
