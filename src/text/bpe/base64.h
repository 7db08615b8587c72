#pragma once

#include <string>
#include <string_view>

namespace lockstep::bpe {

// Returns no bytes if `text` is not Base64 with its padding.
std::string DecodeBase64(std::string_view text);

}  // namespace lockstep::bpe
