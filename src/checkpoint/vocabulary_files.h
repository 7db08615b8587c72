#pragma once

#include <array>

#include "text/tekken.h"
#include "text/tiktoken.h"
#include "text/vocab_and_merges.h"

namespace lockstep {

inline constexpr const char* kTokenizerFile = "tokenizer.json";

// The first of these files that a folder has holds its tokenizer's vocabulary.
inline constexpr std::array kVocabularyFiles{kTokenizerFile, kVocabFile, kTiktokenFile,
                                             kTekkenFile};

}  // namespace lockstep
