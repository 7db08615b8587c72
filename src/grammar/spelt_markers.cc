#include "grammar/spelt_markers.h"

namespace lockstep {

SpeltMarkers::SpeltMarkers(const Tokenizer& tokenizer, const ReasoningGate& gate,
                           std::string_view implicit_end)
    : vocabulary_(tokenizer.vocabulary()),
      end_(tokenizer.Decode(gate.end, /*skip_special_tokens=*/false)),
      implicit_end_(implicit_end),
      implicit_tokens_(gate.implicit_ends.empty()
                           ? tokenizer.Encode(implicit_end, /*add_special_tokens=*/false)
                           : std::vector{gate.implicit_ends.front()}) {
  std::string last_bytes;
  for (const std::string* marker : {&end_, &implicit_end_}) {
    if (!marker->empty()) last_bytes += marker->back();
  }
  for (int index = 0; index < vocabulary_.size(); ++index) {
    const TokenId token{index};
    if (vocabulary_.IsSpecial(token) ||
        vocabulary_.Bytes(token).find_first_of(last_bytes) != std::string_view::npos) {
      suspects_.push_back(token);
    }
  }
}

SpeltMarkers::Found SpeltMarkers::Scan(std::string_view& bytes, std::string& begun) const {
  while (!bytes.empty()) {
    begun += bytes.front();
    bytes.remove_prefix(1);
    while (!end_.starts_with(begun) && !implicit_end_.starts_with(begun)) begun.erase(0, 1);
    if (begun.empty()) continue;
    if (begun == end_) return Found::kEnd;
    if (begun == implicit_end_) return Found::kImplicitEnd;
  }
  return Found::kNothing;
}

SpeltMarkers::Found SpeltMarkers::Read(TokenId token, std::string& begun) const {
  std::string_view bytes = vocabulary_.Bytes(token);
  return Scan(bytes, begun);
}

std::vector<TokenId> SpeltMarkers::Barred(const std::string& begun,
                                          bool may_begin_implicitly) const {
  std::vector<TokenId> barred;
  for (const TokenId token : suspects_) {
    std::string_view rest = vocabulary_.Bytes(token);
    // A request may hide such a token from the parser, so it must have no part in a marker.
    const bool may_be_hidden = vocabulary_.IsSpecial(token) && rest != implicit_end_;
    std::string after = begun;
    const Found found = Scan(rest, after);
    if (!rest.empty() || (found == Found::kImplicitEnd && !may_begin_implicitly) ||
        (may_be_hidden && !(begun.empty() && after.empty()))) {
      barred.push_back(token);
    }
  }
  return barred;
}

}  // namespace lockstep
