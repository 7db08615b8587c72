#pragma once

#include <filesystem>
#include <memory>

// The older form of a byte-level tokenizer, which transformers' slow classes save. It holds only
// the vocabulary and the merges, so the class decides all other stages.
namespace lockstep {

class Tokenizer;
struct TokenizerConfig;

inline constexpr const char* kVocabFile = "vocab.json";
inline constexpr const char* kMergesFile = "merges.txt";

// Whether `folder` has a vocab.json, and no tokenizer.json to supersede it.
bool UsesVocabAndMerges(const std::filesystem::path& folder);

// Throws a ConfigError that names the file at fault, or the class if its stages are not known.
std::unique_ptr<const Tokenizer> LoadVocabAndMerges(const std::filesystem::path& folder,
                                                    const TokenizerConfig& config);

}  // namespace lockstep
