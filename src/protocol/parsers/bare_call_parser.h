#pragma once

#include <memory>
#include <string_view>

#include "protocol/parsers/output_parser.h"

namespace lockstep {

struct BareCallOptions {
  std::string_view dropped_marker;  // Unless it is empty, this marker is removed from the text.
  bool in_brackets = false;         // The calls are the items of a JSON array.
};

// Finds calls that are JSON objects at the start of the text, with a comma or a semicolon between
// two of them. Borrows `next`.
std::unique_ptr<OutputParser> MakeBareCallParser(BareCallOptions options, PartSink& next);

}  // namespace lockstep
