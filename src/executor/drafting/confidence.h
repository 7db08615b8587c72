#pragma once

#include "ops/sample.h"

// How sure a drafter is of a token. The model will draw its own with the same noise, so what counts
// is not the token's probability, but by how much it won once the noise was added.
namespace lockstep {

// Makes the sample list the best tokens. They come back with it, so a GPU is not asked again.
void AskForRivals(SampleSpec& spec);

// Estimates the chance that the model chooses the token of `sample`, which `spec` drew with its
// rivals. Every machine computes the same bits.
float ConfidenceOf(const SampleSpec& spec, const Sample& sample);

// Joins two estimates of one chance, by the geometric mean of their odds.
float JoinConfidences(float first, float second);

}  // namespace lockstep
