#pragma once

#include <span>

#include "text/bpe/added_tokens.h"
#include "text/bpe/json_field.h"
#include "text/bpe/spellings.h"
#include "text/vocabulary.h"

namespace lockstep::bpe {

// Applies the "decoder" of a tokenizer.json to every token once. That is ByteLevel, WordPiece,
// or what SentencePiece's models have: Metaspace or Replace, ByteFallback, Fuse and Strip. `root`
// is the whole file.
Vocabulary DecodeVocabulary(const JsonField& root, const Spellings& spellings,
                            std::span<const AddedToken> added);

}  // namespace lockstep::bpe
