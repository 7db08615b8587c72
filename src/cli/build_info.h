#pragma once

namespace lockstep {

// The commit, the compiler and the machine of this build. cmake/BuildInfo.cmake writes the source.
const char* DescribeBuild();

}  // namespace lockstep
