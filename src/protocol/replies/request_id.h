#pragma once

#include <string>
#include <string_view>

namespace lockstep {

// An id that is safe in a header and in a log: the start of `given`, with '_' for each character
// that is not printable ASCII, or a random one if `given` is empty.
std::string MakeRequestId(std::string_view given);

}  // namespace lockstep
