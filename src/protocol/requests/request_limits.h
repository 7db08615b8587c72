#pragma once

#include <cstdint>

// What one request may hold. docs/api.md lists these.
namespace lockstep::limit {

inline constexpr int kChoices = 1024;  // Prompts times `n`.
inline constexpr int kStopStrings = 256;
inline constexpr int kBadWords = 1024;
inline constexpr int kLogprobTokenIds = 256;
inline constexpr int kShortTextBytes = 1024;  // A stop string, bad word, role or salt.
inline constexpr int kListItems = 16384;      // Messages, parts, calls, tools or documents.
inline constexpr int kJsonValues = 1 << 19;   // Outside `prompt` and lists of token ids.
inline constexpr int kTemplateKwargs = 256;
inline constexpr int kTemplateBytes = 1 << 20;

// Token ids and bytes of stop strings, over all choices, since each has its own copy.
inline constexpr std::int64_t kInputItems = 1 << 24;
// The chosen token and its alternatives, at every position that may be scored, in every choice.
inline constexpr std::int64_t kLogprobs = 1 << 25;
// Text that is echoed, over all choices.
inline constexpr std::int64_t kEchoBytes = 1 << 26;
// Text that a request refers to without holding it, such as a stored conversation or decoded ids.
// It may be as long as a body.
inline constexpr std::int64_t kTextBytes = 1 << 24;
inline constexpr int kIdsToDecode = 1 << 22;

// All the responses that are stored, together.
inline constexpr std::int64_t kStoredBytes = 1 << 28;

}  // namespace lockstep::limit
