#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "harness.h"
#include "ops/dtype.h"
#include "ops/sample.h"

// The operations as a textbook states them: slow, in double precision, on the C library.
namespace lockstep::test {

// Every finite value of a type of 8 or 16 bits that is not negative, indexed by its bits.
const std::vector<double>& ValuesOf(DType dtype);

// The nearest of them, with the sign of `x`; ties go to even bits.
double Nearest(DType dtype, double x);

std::vector<double> ReferenceAttention(const AttentionProblem& problem);

// The logits after every option, found by sorting.
std::vector<double> ProcessedLogits(std::span<const float> logits, const SampleSpec& spec);

// Indices. Ties go to the lower one.
std::vector<int> BestFirst(const std::vector<double>& values);

std::vector<double> LogSoftmax(std::vector<double> logits);

// With noise from Random123.
Sample ReferenceSample(std::span<const float> logits, const SampleSpec& spec);

// How far Pearson's statistic lies above its mean, in standard deviations of the normal
// approximation by Wilson and Hilferty. Infinite if something impossible was counted.
double ChiSquaredScore(std::span<const int> counts, std::span<const double> logprobs);

}  // namespace lockstep::test
