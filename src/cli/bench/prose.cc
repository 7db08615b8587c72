#include "cli/bench/prose.h"

#include <array>

#include <fmt/core.h>

namespace lockstep::bench {
namespace {

constexpr double kBytesPerToken = 4.9;

constexpr std::array kFirstNames{"Anna", "Boris", "Chen", "Dara", "Emil", "Farah", "Gita", "Hugo"};
constexpr std::array kPeople{"the caretaker", "our neighbour",  "a young engineer",
                             "the librarian", "my cousin",      "the night nurse",
                             "an old sailor", "the baker",      "a new student",
                             "the head cook", "the town clerk", "her uncle"};
constexpr std::array kDeeds{"repaired", "painted",   "borrowed", "measured", "sold",    "cleaned",
                            "ordered",  "inspected", "found",    "returned", "wrapped", "moved"};
constexpr std::array kKinds{"wooden", "heavy", "broken", "small", "green", "spare", "old", "new"};
constexpr std::array kThings{"ladder", "clock",  "bicycle", "table", "lantern", "suitcase",
                             "radio",  "mirror", "basket",  "bench", "kettle",  "telescope"};
constexpr std::array kPlaces{"behind the station", "in the cellar",    "near the harbour",
                             "at the market",      "under the bridge", "beside the school",
                             "on the top floor",   "in the garden",    "outside the museum"};
constexpr std::array kTimes{"On Monday",    "Before dawn",      "Last winter", "After lunch",
                            "A week later", "During the storm", "That night",  "In early spring",
                            "At noon",      "Two days ago",     "Once again",  "By the evening"};
constexpr std::array kTasks{"Explain the basics of",     "Tell a short story about",
                            "Give five tips on",         "Describe the history of",
                            "List common mistakes in",   "Write a cheerful letter about",
                            "Plan a first lesson in",    "Weigh the pros and cons of",
                            "Describe a typical day of", "Predict the future of"};
constexpr std::array kTopics{"beekeeping",    "sailing",     "baking bread",    "astronomy",
                             "chess",         "gardening",   "photography",     "saving money",
                             "rock climbing", "programming", "pottery",         "learning Spanish",
                             "bird watching", "carpentry",   "public speaking", "making maps"};
constexpr std::array kReaders{"a child of ten",     "a busy manager", "a retired teacher",
                              "a sceptical friend", "a tourist",      "a medical student",
                              "a farmer",           "a journalist"};

}  // namespace

Prose::Prose(std::uint64_t seed, std::uint64_t stream) {
  std::seed_seq words{seed, seed >> 32, stream, stream >> 32};
  random_.seed(words);
}

int Prose::Between(int least, int most) {
  return least + static_cast<int>(random_() % static_cast<std::uint64_t>(most - least + 1));
}

template <typename Choices>
const char* Prose::OneOf(const Choices& choices) {
  return choices[random_() % choices.size()];
}

// The draws are made inside braces, where their order of evaluation is defined.
std::string Prose::Question() {
  const std::array drawn{OneOf(kTasks), OneOf(kTopics), OneOf(kFirstNames), OneOf(kReaders)};
  return fmt::format("{} {}. It is for {}, {}.", drawn[0], drawn[1], drawn[2], drawn[3]);
}

std::string Prose::Passage(int tokens) {
  std::string text;
  while (static_cast<double>(text.size()) < tokens * kBytesPerToken) {
    const std::array drawn{OneOf(kTimes), OneOf(kPeople), OneOf(kDeeds),
                           OneOf(kKinds), OneOf(kThings), OneOf(kPlaces)};
    text += fmt::format("{}{}, {} {} the {} {} {}.", text.empty() ? "" : " ", drawn[0], drawn[1],
                        drawn[2], drawn[3], drawn[4], drawn[5]);
  }
  return text;
}

std::string Prose::EditingTask(int tokens) {
  std::string text = Passage(tokens);
  // Misspells the first "the", and about one in four of the others.
  constexpr std::string_view kWord = " the ";
  bool first = true;
  for (auto at = text.find(kWord); at != std::string::npos; at = text.find(kWord, at + 1)) {
    if (first || Between(0, 3) == 0) text.replace(at, kWord.size(), " teh ");
    first = false;
  }
  return fmt::format(
      "Fix the spelling mistakes in this text and write out the corrected text.\n\n\"{}\"", text);
}

std::string Prose::Order() {
  const std::array drawn{OneOf(kFirstNames), OneOf(kKinds), OneOf(kThings), OneOf(kPlaces)};
  const std::array numbers{Between(1000, 9999), Between(2, 12), Between(5, 400)};
  return fmt::format("Order {}: {} wants {} of the {} {} at {} euros each, to be left {}.",
                     numbers[0], drawn[0], numbers[1], drawn[1], drawn[2], numbers[2], drawn[3]);
}

}  // namespace lockstep::bench
