#pragma once

#include <filesystem>

#include "base/json_fwd.h"

namespace lockstep {

// As ReadJsonFile, for a file that Python's json module may have written, which spells floats as
// Infinity, -Infinity and NaN. Each of those becomes an object such as {"__float__": "NaN"}, which
// is how transformers saves them. So no reader can take one for a number.
Json ReadPythonJsonFile(const std::filesystem::path& path);

}  // namespace lockstep
