#pragma once

#include <cstdint>
#include <memory>

#include "base/clock.h"
#include "executor/runner.h"
#include "grammar/grammar_state.h"

// A stand-in for a model on a fast device, with a neural drafter. It computes nothing, so that all
// time beyond its steps is the engine's and the wire's.
namespace lockstep::bench {

// A rank that is assigned this folder runs the stand-in.
inline constexpr const char* kStandInFolder = "/dev/null/stand-in";

// Drafting and the model's run together take this long, and keep a core as busy as waiting for a
// GPU does. Prompts take no time.
inline constexpr Seconds kStandInStep{0.003};

// The text of the request with this seed, prompt and reply alike. Its words are as unevenly
// frequent as a language's, and a third of it is stock phrases, so that lookups have matches to
// weigh.
TokenId StandInToken(std::uint64_t seed, int position);

// Its drafter gets four tokens in five right.
std::unique_ptr<Runner> CreateStandIn(int streams, int max_model_len);

// A grammar that allows every token and forces none, and takes this long over each mask.
inline constexpr Seconds kStandInMask{20e-6};
std::shared_ptr<const GrammarState> CreateStandInGrammar();

}  // namespace lockstep::bench
