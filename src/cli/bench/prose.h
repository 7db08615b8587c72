#pragma once

#include <cstdint>
#include <random>
#include <string>

namespace lockstep::bench {

// Draws plain English from a small grammar. A fixed set of prompts would be in a server's prefix
// cache, and its replies in a drafter's memory, from the second pass on.
class Prose {
 public:
  // The same two numbers give the same draws on every machine.
  Prose(std::uint64_t seed, std::uint64_t stream);

  int Between(int least, int most);

  std::string Question();
  // Sentences of about `tokens` tokens in all.
  std::string Passage(int tokens);
  // A request to repeat such a passage with one small change.
  std::string EditingTask(int tokens);
  // A few sentences about a customer's order.
  std::string Order();

 private:
  template <typename Choices>
  const char* OneOf(const Choices& choices);

  std::mt19937_64 random_;
};

}  // namespace lockstep::bench
