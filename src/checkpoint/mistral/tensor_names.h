#pragma once

#include <string>

namespace lockstep {

// Returns transformers' name for a tensor of Mistral's layout, or nothing for one that belongs to
// the tower for pictures. Unknown parts of a name are kept, so that such a tensor stops the start.
std::string TranslateTensorName(const std::string& name);

}  // namespace lockstep
