#pragma once

#include <cstdint>

namespace lockstep {

// Whoever holds one API key; without keys, everybody is client 0. Clients share nothing that was
// made from their text, and each gets a fair share of whatever is scarce.
enum class ClientId : std::int32_t {};

}  // namespace lockstep
