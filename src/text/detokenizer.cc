#include "text/detokenizer.h"

#include "text/utf8.h"

namespace lockstep {

void Detokenizer::Append(TokenId token, std::string& text) {
  if (skip_special_tokens_ && vocabulary_->IsSpecial(token)) return;
  pending_ += vocabulary_->Bytes(token);
  pending_.erase(0, AppendCharacters(pending_, text));
}

void Detokenizer::Finish(std::string& text) {
  if (!pending_.empty()) text += kReplacementCharacter;
  pending_.clear();
}

}  // namespace lockstep
