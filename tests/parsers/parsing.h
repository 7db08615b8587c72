#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/dice.h"
#include "protocol/parsers/message_parser.h"

// What the tests of all markups share.
namespace lockstep::test {

using Chunks = std::vector<std::string_view>;

// Writes reasoning as ~TEXT~, content as 'TEXT' and a call as NAME(ARGUMENTS).
std::string Show(const std::vector<MessagePiece>& pieces);

// Shows what a parser makes of `chunks`, and adds "!" if there are calls and all are complete.
std::string Parse(const OutputSyntax& syntax, const Chunks& chunks);

Chunks CutAtRandom(std::string_view text, Dice& dice);

// Asserts that Parse gives `expected` for `text` whole, in two at every byte, and cut at random.
void Check(const OutputSyntax& syntax, std::string_view text, std::string_view expected);

}  // namespace lockstep::test
