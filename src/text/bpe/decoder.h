#pragma once

#include <span>

#include "text/bpe/added_tokens.h"
#include "text/bpe/json_field.h"
#include "text/bpe/spellings.h"
#include "text/vocabulary.h"

namespace lockstep::bpe {

// Applies the "decoder" of a tokenizer.json to every token once. That is ByteLevel, or else
// Replace, ByteFallback, Fuse and Strip in this order, which SentencePiece's models have.
Vocabulary DecodeVocabulary(const JsonField& stage, const Spellings& spellings,
                            std::span<const AddedToken> added);

}  // namespace lockstep::bpe
