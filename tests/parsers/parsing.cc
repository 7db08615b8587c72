#include "parsers/parsing.h"

#include <utility>

#include <gtest/gtest.h>

#include "text/utf8.h"

namespace lockstep::test {

std::string Show(const std::vector<MessagePiece>& pieces) {
  std::string shown;
  std::string_view closer;
  Part last = Part::kCallEnd;
  int calls = 0;
  for (const auto& [part, text, call] : pieces) {
    if (part == Part::kCallName) {
      EXPECT_EQ(call, calls++);
      shown.append(std::exchange(closer, ")")).append(text).append("(");
    } else if (part == Part::kArguments) {
      EXPECT_EQ(call, calls - 1);
      EXPECT_EQ(closer, ")");
      shown += text;
    } else {
      if (part != last) {
        shown += std::exchange(closer, part == Part::kReasoning ? "~" : "'");
        shown += closer;
      }
      shown += text;
    }
    last = part;
  }
  return shown.append(closer);
}

std::string Parse(const OutputSyntax& syntax, const Chunks& chunks) {
  MessageParser parser(syntax);
  std::vector<MessagePiece> pieces;
  bool whole_characters = true;
  const auto collect = [&] {
    for (MessagePiece& piece : parser.TakePieces()) {
      EXPECT_TRUE(!whole_characters || IsUtf8(piece.text)) << piece.text;
      pieces.push_back(std::move(piece));
    }
  };
  for (const std::string_view chunk : chunks) {
    whole_characters = whole_characters && IsUtf8(chunk);
    parser.Append(chunk);
    collect();
  }
  parser.Finish();
  collect();
  return Show(pieces) + (parser.calls_complete() ? "!" : "");
}

Chunks CutAtRandom(std::string_view text, Dice& dice) {
  Chunks chunks;
  for (; !text.empty(); text.remove_prefix(chunks.back().size())) {
    chunks.push_back(text.substr(0, dice.Between(0, dice.Pick({1, 4, 30}))));
  }
  return chunks;
}

void Check(const OutputSyntax& syntax, std::string_view text, std::string_view expected) {
  ASSERT_EQ(Parse(syntax, {text}), expected) << text;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    ASSERT_EQ(Parse(syntax, {text.substr(0, at), text.substr(at)}), expected) << "cut at " << at;
  }
  for (int seed = 0; seed < 20; ++seed) {
    Dice dice(seed);
    ASSERT_EQ(Parse(syntax, CutAtRandom(text, dice)), expected) << "seed " << seed;
  }
}

}  // namespace lockstep::test
