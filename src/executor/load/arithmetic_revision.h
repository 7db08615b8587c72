#pragma once

namespace lockstep {

// Part of every fingerprint. Add one whenever a change may move a bit of any reply: a recipe in
// docs/internals/arithmetic.md, a model's order of operations, what is quantised and how, or the
// sampler. A change to prompt writing, a parser or a grammar raises it too, if it may move a reply.
inline constexpr int kArithmeticRevision = 4;

}  // namespace lockstep
