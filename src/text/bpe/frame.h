#pragma once

#include <vector>

#include "base/ids.h"
#include "text/bpe/json_field.h"

namespace lockstep::bpe {

// The special tokens that go around a whole text.
struct Frame {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

// Reads the "post_processor" of a tokenizer.json: TemplateProcessing and ByteLevel.
Frame ReadFrame(const JsonField& stage, int vocabulary_size);

}  // namespace lockstep::bpe
