#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "engine/request.h"
#include "protocol/parsers/message_parser.h"
#include "text/detokenizer.h"

namespace lockstep {

// Feeds one choice's updates to its parser, a token at a time.
//
// The engine's text says where the output ends, but lacks special tokens. So this works out which
// part of that text each token made, and puts back those special tokens that the parser reads.
class OutputReader {
 public:
  // `skip_special_tokens` is the request's. Borrows the vocabulary.
  OutputReader(OutputSyntax syntax, const Vocabulary& vocabulary, bool skip_special_tokens);

  // Returns the pieces that `update` makes certain.
  std::vector<MessagePiece> Read(const Update& update);

  // The number of tokens that begin and end inside reasoning, so not the one that ends it.
  int reasoning_tokens() const { return reasoning_tokens_; }
  bool calls_complete() const { return parser_.calls_complete(); }

 private:
  struct PendingToken {
    TokenId token{};
    std::size_t bytes = 0;  // The length of its part of the engine's text.
  };

  void Feed(TokenId token, std::string_view text);

  const Vocabulary& vocabulary_;
  bool skip_special_tokens_;
  bool reasoning_ends_by_token_;
  std::string_view closing_tag_;
  Detokenizer detokenizer_;
  MessageParser parser_;
  std::vector<std::string_view> markers_;

  std::deque<PendingToken> waiting_;  // Tokens whose text the engine still holds back.
  std::string text_;                  // What the engine has released of the first of them.
  int reasoning_tokens_ = 0;
};

}  // namespace lockstep
