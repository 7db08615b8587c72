#pragma once

#include <optional>
#include <string>
#include <string_view>

// GPT-2's alphabet, which gives each of the 256 bytes a printable character: a space is "Ġ".
namespace lockstep::bpe {

std::string SpellBytes(std::string_view bytes);

// The inverse. Nothing if `spelling` has a character from outside the alphabet.
std::optional<std::string> UnspellBytes(std::string_view spelling);

}  // namespace lockstep::bpe
