#pragma once

#include <nlohmann/json_fwd.hpp>

namespace lockstep {

// Keeps the order of keys, which chat templates print. Looking a key up is linear in their number.
// Headers include this file; sources that need the definition include base/json.h.
using Json = nlohmann::ordered_json;

}  // namespace lockstep
