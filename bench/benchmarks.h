#pragma once

#include <filesystem>
#include <string>

#include "service/served_model.h"
#include "support/environment.h"

namespace lockstep::bench {

// Times steps of 1 row and of several on random weights of the shape in `folder`, interleaved with
// measurements of read bandwidth.
void BenchmarkSteps(const std::filesystem::path& folder, ExecutorOptions options, int rounds);

// Times the same shape in this process, in one worker, and in two workers of half as many threads.
void BenchmarkRanks(const std::filesystem::path& folder, ExecutorOptions options, int rounds);

// Measures how long a fast device would wait for the engine, with a stand-in in a worker.
void BenchmarkIdle(const SpeculativeConfig& speculation, int rounds);

// Times the replies to a file of chat prompts with and without speculation, in interleaved pairs.
// Throws Error if any two differ.
void BenchmarkSpeculation(const ServiceOptions& options, const std::filesystem::path& prompts,
                          int rounds);

// Does the same for `streams` requests at once.
void BenchmarkLoad(const ServiceOptions& options, const std::filesystem::path& prompts, int streams,
                   int rounds);

// Times what a JSON schema costs, and what speculation gains from it.
void BenchmarkConstraints(const ServiceOptions& options, int rounds);

// Times the reading of requests of a usual size and of ten times that, through each API, with the
// tokenizer in `folder`. Unless empty, `chat_template` is a file that replaces its template.
void BenchmarkRequests(const std::filesystem::path& folder, const std::string& chat_template,
                       int rounds);

// Writes an EAGLE-3 head with random weights that fits the Llama-like model in `target`.
void WriteRandomEagle3(const std::filesystem::path& target, const test::TempDir& folder);

}  // namespace lockstep::bench
