#pragma once

namespace lockstep {

// A model with recurrent layers logs the inputs of a step's drafts, which take a megabyte or two
// each. So a step has at most this many, however large its limit on tokens is.
inline constexpr int kMostLoggedDrafts = 2048;

}  // namespace lockstep
