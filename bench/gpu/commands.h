#pragma once

#include <optional>
#include <span>
#include <string>

#include "measurement.h"
#include "ops/arithmetic.h"

// The commands of gpu_bench. Each uses the first GPU, and throws Error if it cannot finish.
namespace lockstep::bench {

// Reads dot products from standard input, as `tools/reference/tensor_cores.py --inputs` prints
// them. For each it prints the bits from `mma.sync`, from `wgmma` or else "-", and from each
// recipe.
void ProbeDots();

// The others print measurements. An unset `arithmetic` is the card's own.

// One `mma.sync` in a chain of which each waits for the last.
void TimeChain(Scale scale);

// A copy within the device's memory.
void TimeCopy(Scale scale);

// The operations whose names fit one of the shell's `patterns`.
void TimeOperations(Scale scale, std::optional<Arithmetic> arithmetic,
                    std::span<const std::string> patterns);

// Products in bfloat16. Each line of standard input has a name, rows, inputs and outputs.
void TimeCublas(const std::string& library);

// Whole steps of the model that `folder` has the config of, with random weights.
void TimeSteps(Scale scale, std::optional<Arithmetic> arithmetic, const std::string& folder);

}  // namespace lockstep::bench
