#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

// Each begins with '<', has no other, and is not the start of another.
namespace lockstep::marker {

inline constexpr std::string_view kThink = "<think>";
inline constexpr std::string_view kThinkEnd = "</think>";

inline constexpr std::string_view kToolCall = "<tool_call>";
inline constexpr std::string_view kToolCallEnd = "</tool_call>";
inline constexpr std::string_view kFunction = "<function=";
inline constexpr std::string_view kFunctionEnd = "</function>";
inline constexpr std::string_view kParameter = "<parameter=";
inline constexpr std::string_view kParameterEnd = "</parameter>";

inline constexpr std::string_view kPythonTag = "<|python_tag|>";

// Harmony.
inline constexpr std::string_view kStart = "<|start|>";
inline constexpr std::string_view kChannel = "<|channel|>";
inline constexpr std::string_view kConstrain = "<|constrain|>";
inline constexpr std::string_view kMessage = "<|message|>";
inline constexpr std::string_view kEnd = "<|end|>";
inline constexpr std::string_view kCall = "<|call|>";
inline constexpr std::string_view kReturn = "<|return|>";

}  // namespace lockstep::marker

namespace lockstep {

// Tells markers from text, holding back only what may be the start of one.
class MarkerScanner {
 public:
  // At most one of the two is not empty.
  struct Found {
    std::string text;
    std::string_view marker;
  };

  // An empty entry of `markers` matches nothing.
  Found Take(char byte, std::initializer_list<std::string_view> markers) {
    if (byte == '<') return {.text = std::exchange(held_, "<")};
    held_ += byte;
    for (const std::string_view marker : markers) {
      if (!marker.starts_with(held_)) continue;
      if (marker.size() > held_.size()) return {};
      held_.clear();
      return {.marker = marker};
    }
    return {.text = Release()};
  }

  std::string Release() { return std::exchange(held_, {}); }

 private:
  std::string held_;
};

}  // namespace lockstep
